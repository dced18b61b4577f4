; Shares a launch's threads out among the pool's, in parts.
;
; Each of the pool's threads has a seat with a queue of parts, so that it gets the same rows in
; every round. It takes parts from the front of its own queue, and then from the back of the others.
; So the caller, in seat 0, never waits for a thread that has yet to wake.

; The queue has its first part in the low half and its end in the high half, and is 0 when empty.
; Then: whether the thread sleeps, the lock that it sleeps on, and its scratch. 128 bytes in all.
%Seat = type { i64, i64, ptr, ptr, [12 x i64] }
; The kernel, its arguments, its first thread, the threads in a part, and the parts that have one
; more. A thread reads these only while it holds a part.
%Job = type { ptr, ptr, i64, i64, i64 }
; The number of seats, whether the call is interrupted, the job, the parts that are not yet done,
; which has a cache line of its own, and the seats.
%Pool = type { i64, i64, %Job, [9 x i64], i64, [15 x i64], [0 x %Seat] }

declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)

; What each of the other threads runs, until its queue is the one that @dismiss gives.
define void @work(ptr %pool, i64 %own) nounwind {
entry:
  call i64 @enter_ieee_mode()
  %seat = getelementptr %Pool, ptr %pool, i64 0, i32 6, i64 %own
  br label %idle
idle:
  call void @await(ptr %seat, ptr %seat, i1 false)
  %queue = load atomic i64, ptr %seat acquire, align 8
  %is_dismissed = icmp eq i64 %queue, -1
  br i1 %is_dismissed, label %leave, label %busy
busy:
  call i64 @drain(ptr %pool, ptr null, i64 %own, i64 %own)
  call void @steal(ptr %pool, ptr null, i64 %own)
  br label %idle
leave:
  ret void
}

define void @dismiss(ptr %pool, i64 %number) nounwind {
  %seat = getelementptr %Pool, ptr %pool, i64 0, i32 6, i64 %number
  store atomic i64 -1, ptr %seat seq_cst, align 8
  call void @wake(ptr %seat)
  ret void
}

; Runs a kernel's threads from `first` up to `stop`, and returns what one core would have taken.
; A seat gets at least 2 microseconds of work, in 2 to 65,536 parts of about 16.
define internal i64 @share(ptr %call, ptr %kernel, ptr %arguments, i64 %first, i64 %stop, i64 %nanoseconds) noinline nounwind {
entry:
  %pool = load ptr, ptr %call
  %seats = load i64, ptr %pool
  %threads = sub i64 %stop, %first
  %worth = udiv i64 %nanoseconds, 2000
  %able = call i64 @llvm.umin.i64(i64 %seats, i64 %threads)
  %sharers = call i64 @llvm.umin.i64(i64 %able, i64 %worth)
  %each = udiv i64 %nanoseconds, %sharers
  %fine = lshr i64 %each, 14
  %at_least = call i64 @llvm.umax.i64(i64 %fine, i64 2)
  %at_most = call i64 @llvm.umin.i64(i64 %at_least, i64 65536)
  %wanted = mul i64 %at_most, %sharers
  %parts = call i64 @llvm.umin.i64(i64 %wanted, i64 %threads)
  %length = udiv i64 %threads, %parts
  %longer = urem i64 %threads, %parts
  %job.at = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %j0 = insertvalue %Job zeroinitializer, ptr %kernel, 0
  %j1 = insertvalue %Job %j0, ptr %arguments, 1
  %j2 = insertvalue %Job %j1, i64 %first, 2
  %j3 = insertvalue %Job %j2, i64 %length, 3
  %j4 = insertvalue %Job %j3, i64 %longer, 4
  store %Job %j4, ptr %job.at
  %left.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  store atomic i64 %parts, ptr %left.at monotonic, align 8
  br label %deal
deal:
  %number = phi i64 [0, %entry], [%next, %deal]
  %front = phi i64 [0, %entry], [%back, %deal]
  %next = add i64 %number, 1
  %scaled = mul i64 %next, %parts
  %back = udiv i64 %scaled, %sharers
  %high = shl i64 %back, 32
  %queue = or i64 %high, %front
  %seat = getelementptr %Pool, ptr %pool, i64 0, i32 6, i64 %number
  store atomic i64 %queue, ptr %seat release, align 8
  %is_dealt = icmp eq i64 %next, %sharers
  br i1 %is_dealt, label %dealt, label %deal
dealt:
  fence seq_cst
  br label %rouse
rouse:
  %sleeper = phi i64 [0, %dealt], [%next_sleeper, %rouse]
  %its_seat = getelementptr %Pool, ptr %pool, i64 0, i32 6, i64 %sleeper
  call void @wake(ptr %its_seat)
  %next_sleeper = add i64 %sleeper, 1
  %are_roused = icmp eq i64 %next_sleeper, %sharers
  br i1 %are_roused, label %join, label %rouse
join:
  %began = call i64 @poll(ptr %call)
  %mine = call i64 @drain(ptr %pool, ptr %call, i64 0, i64 0)
  %ended.at = getelementptr %Call, ptr %call, i64 0, i32 4
  %ended = load i64, ptr %ended.at
  call void @steal(ptr %pool, ptr %call, i64 0)
  %own_seat = getelementptr %Pool, ptr %pool, i64 0, i32 6, i64 0
  call void @await(ptr %own_seat, ptr %left.at, i1 true)
  call i64 @poll(ptr %call)
  %was_robbed = icmp eq i64 %mine, 0
  br i1 %was_robbed, label %unknown, label %known
unknown:
  ret i64 %nanoseconds
known:
  %busy = sub i64 %ended, %began
  %a_part = udiv i64 %busy, %mine
  %measured = mul i64 %a_part, %parts
  ret i64 %measured
}

; Drains the other queues, but stops if its own has been dealt the next launch's parts.
define internal void @steal(ptr %pool, ptr %call, i64 %own) noinline nounwind {
entry:
  %seats = load i64, ptr %pool
  %seat = getelementptr %Pool, ptr %pool, i64 0, i32 6, i64 %own
  br label %look
look:
  %last = phi i64 [%own, %entry], [%victim, %rob]
  %next = add i64 %last, 1
  %wraps = icmp eq i64 %next, %seats
  %victim = select i1 %wraps, i64 0, i64 %next
  %queue = load atomic i64, ptr %seat monotonic, align 8
  %has_work = icmp ne i64 %queue, 0
  %is_round = icmp eq i64 %victim, %own
  %is_done = or i1 %has_work, %is_round
  br i1 %is_done, label %done, label %rob
rob:
  call i64 @drain(ptr %pool, ptr %call, i64 %own, i64 %victim)
  br label %look
done:
  ret void
}

; Runs parts from one seat's queue until it is empty, and returns how many. `call` is null in every
; thread but the caller's. After an interrupt, parts are taken but not run.
define internal i64 @drain(ptr %pool, ptr %call, i64 %own, i64 %victim) noinline nounwind {
entry:
  %seat = getelementptr %Pool, ptr %pool, i64 0, i32 6, i64 %victim
  %scratch = call ptr @scratch_of(ptr %pool, i64 %own)
  %is_own = icmp eq i64 %own, %victim
  br label %look
look:
  %count = phi i64 [0, %entry], [%count, %take], [%more, %counted]
  %queue = load atomic i64, ptr %seat monotonic, align 8
  %front = and i64 %queue, 4294967295
  %back = lshr i64 %queue, 32
  %is_empty = icmp eq i64 %front, %back
  br i1 %is_empty, label %drained, label %take
take:
  %last = sub i64 %back, 1
  %part = select i1 %is_own, i64 %front, i64 %last
  %change = select i1 %is_own, i64 1, i64 -4294967296
  %shorter = add i64 %queue, %change
  %is_last = icmp eq i64 %front, %last
  %rest = select i1 %is_last, i64 0, i64 %shorter
  %exchange = cmpxchg weak ptr %seat, i64 %queue, i64 %rest acquire monotonic
  %is_taken = extractvalue { i64, i1 } %exchange, 1
  br i1 %is_taken, label %taken, label %look
taken:
  %is_interrupted = call i1 @is_interrupted(ptr %pool)
  br i1 %is_interrupted, label %counted, label %run
run:
  %job.at = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %job = load %Job, ptr %job.at
  %kernel = extractvalue %Job %job, 0
  %arguments = extractvalue %Job %job, 1
  %base = extractvalue %Job %job, 2
  %length = extractvalue %Job %job, 3
  %longer = extractvalue %Job %job, 4
  %before = mul i64 %part, %length
  %extra_before = call i64 @llvm.umin.i64(i64 %part, i64 %longer)
  %offset = add i64 %before, %extra_before
  %first = add i64 %base, %offset
  %is_longer = icmp ult i64 %part, %longer
  %extra = zext i1 %is_longer to i64
  %threads = add i64 %length, %extra
  %stop = add i64 %first, %threads
  call void %kernel(ptr %arguments, ptr %scratch, i64 %first, i64 %stop)
  %is_caller = icmp ne ptr %call, null
  br i1 %is_caller, label %poll, label %counted
poll:
  call i64 @poll(ptr %call)
  br label %counted
counted:
  %more = add i64 %count, 1
  br label %look
drained:
  %has_run = icmp ne i64 %count, 0
  br i1 %has_run, label %report, label %done
report:
  %left.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %left = atomicrmw sub ptr %left.at, i64 %count seq_cst
  %is_all = icmp eq i64 %left, %count
  br i1 %is_all, label %tell, label %done
tell:
  %callers_seat = getelementptr %Pool, ptr %pool, i64 0, i32 6, i64 0
  call void @wake(ptr %callers_seat)
  br label %done
done:
  ret i64 %count
}

; Returns once a word is 0, or once it is not. It spins for 100 microseconds, and then sleeps.
; Whoever clears the seat's mark of sleep releases its lock, so each release meets one acquire.
define internal void @await(ptr %seat, ptr %word, i1 %wants_zero) noinline nounwind {
entry:
  %asleep.at = getelementptr %Seat, ptr %seat, i64 0, i32 1
  %lock.at = getelementptr %Seat, ptr %seat, i64 0, i32 2
  br label %awake
awake:
  %began = call i64 @clock()
  br label %look
look:
  %value = load atomic i64, ptr %word acquire, align 8
  %is_zero = icmp eq i64 %value, 0
  %is_ready = icmp eq i1 %is_zero, %wants_zero
  br i1 %is_ready, label %done, label %spin
spin:
  call void @relax()
  %now = call i64 @clock()
  %waited = sub i64 %now, %began
  %is_tired = icmp ugt i64 %waited, 100000
  br i1 %is_tired, label %doze, label %look
doze:
  store atomic i64 1, ptr %asleep.at seq_cst, align 8
  %last_value = load atomic i64, ptr %word seq_cst, align 8
  %is_zero_now = icmp eq i64 %last_value, 0
  %is_ready_now = icmp eq i1 %is_zero_now, %wants_zero
  br i1 %is_ready_now, label %withdraw, label %sleep
withdraw:
  %mark = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %was_unseen = icmp eq i64 %mark, 1
  br i1 %was_unseen, label %done, label %sleep
sleep:
  %lock = load ptr, ptr %lock.at
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %awake
done:
  ret void
}

define internal void @wake(ptr %seat) noinline nounwind {
  %asleep.at = getelementptr %Seat, ptr %seat, i64 0, i32 1
  %asleep = load atomic i64, ptr %asleep.at seq_cst, align 8
  %may_sleep = icmp ne i64 %asleep, 0
  br i1 %may_sleep, label %claim, label %done
claim:
  %mark = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %sleeps = icmp ne i64 %mark, 0
  br i1 %sleeps, label %release, label %done
release:
  %lock.at = getelementptr %Seat, ptr %seat, i64 0, i32 2
  %lock = load ptr, ptr %lock.at
  call void @PyThread_release_lock(ptr %lock)
  br label %done
done:
  ret void
}

define internal ptr @scratch_of(ptr %pool, i64 %number) nounwind {
  %scratch.at = getelementptr %Pool, ptr %pool, i64 0, i32 6, i64 %number, i32 3
  %scratch = load ptr, ptr %scratch.at
  ret ptr %scratch
}

define internal i1 @is_interrupted(ptr %pool) nounwind {
  %word.at = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %word = load atomic i64, ptr %word.at monotonic, align 8
  %is_set = icmp ne i64 %word, 0
  ret i1 %is_set
}

define internal void @set_interrupted(ptr %pool, i64 %value) nounwind {
  %word.at = getelementptr %Pool, ptr %pool, i64 0, i32 1
  store atomic i64 %value, ptr %word.at monotonic, align 8
  ret void
}

declare i64 @llvm.umin.i64(i64, i64)
declare i64 @llvm.umax.i64(i64, i64)
