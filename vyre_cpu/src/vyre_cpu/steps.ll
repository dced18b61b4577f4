; Walks the table that table.py makes of a plan: its loops, their flags, and its launches.

; The source is the number of a slot, to whose address the value is added; or -1 if the value is a
; constant; or -2 if it is an offset in the call's scalars.
%Operand = type { i64, i64 }
; Every step starts with its size in words, and its kernel, which for a loop is null.
; Size, kernel, threads, the nanoseconds that they last took in all, and the kernel's arguments.
%Launch = type { i64, ptr, i64, i64, i64, [0 x %Operand] }
; Size, null, times, whether its steps see the outer round, the words limit, flag, rounds and stop,
; each of which may be null, and its steps.
%Loop = type { i64, ptr, i64, i64, %Operand, %Operand, %Operand, %Operand, [0 x i64] }
; What only the caller's thread uses: the pool, the slots' addresses, the scalars, Python's state of
; the thread, the time when the clock was last read, when to look for signals, and the launches.
%Call = type { ptr, ptr, ptr, ptr, i64, i64, i64 }

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()

; Called with the GIL, which it lets go of. Returns the number of launches, and leaves Python's
; exception set if a signal's handler has raised one.
define i64 @run(ptr %pool, ptr %table, ptr %slots, ptr %scalars, i32 %round) nounwind {
  %call = alloca %Call
  %state = call ptr @PyEval_SaveThread()
  %mode = call i64 @enter_ieee_mode()
  %now = call i64 @clock()
  %due = add i64 %now, 100000000
  %c0 = insertvalue %Call zeroinitializer, ptr %pool, 0
  %c1 = insertvalue %Call %c0, ptr %slots, 1
  %c2 = insertvalue %Call %c1, ptr %scalars, 2
  %c3 = insertvalue %Call %c2, ptr %state, 3
  %c4 = insertvalue %Call %c3, i64 %now, 4
  %c5 = insertvalue %Call %c4, i64 %due, 5
  store %Call %c5, ptr %call
  call void @set_interrupted(ptr %pool, i64 0)
  call void @loop(ptr %call, ptr %table, i32 %round)
  call void @restore_mode(i64 %mode)
  call void @PyEval_RestoreThread(ptr %state)
  %launches.at = getelementptr %Call, ptr %call, i64 0, i32 6
  %launches = load i64, ptr %launches.at
  ret i64 %launches
}

; Reads the clock, and ten times a second lets Python run the handlers of any signals.
define internal i64 @poll(ptr %call) noinline nounwind {
  %now = call i64 @clock()
  %now.at = getelementptr %Call, ptr %call, i64 0, i32 4
  store i64 %now, ptr %now.at
  %due.at = getelementptr %Call, ptr %call, i64 0, i32 5
  %due = load i64, ptr %due.at
  %is_due = icmp sge i64 %now, %due
  br i1 %is_due, label %look, label %done
look:
  %state.at = getelementptr %Call, ptr %call, i64 0, i32 3
  %state = load ptr, ptr %state.at
  call void @PyEval_RestoreThread(ptr %state)
  %status = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  call i64 @enter_ieee_mode()
  %has_raised = icmp ne i32 %status, 0
  %later = add i64 %now, 100000000
  %next = select i1 %has_raised, i64 9223372036854775807, i64 %later
  store i64 %next, ptr %due.at
  %pool = load ptr, ptr %call
  %interrupted = zext i1 %has_raised to i64
  call void @set_interrupted(ptr %pool, i64 %interrupted)
  br label %done
done:
  ret i64 %now
}

define internal i64 @operand(ptr %call, ptr %operand) noinline nounwind {
  %source = load i64, ptr %operand
  %value.at = getelementptr %Operand, ptr %operand, i64 0, i32 1
  %value = load i64, ptr %value.at
  switch i64 %source, label %view [i64 -1, label %constant  i64 -2, label %scalar]
constant:
  ret i64 %value
scalar:
  %scalars.at = getelementptr %Call, ptr %call, i64 0, i32 2
  %scalars = load ptr, ptr %scalars.at
  %bits.at = getelementptr i8, ptr %scalars, i64 %value
  %bits = load i64, ptr %bits.at, align 1
  ret i64 %bits
view:
  %slots.at = getelementptr %Call, ptr %call, i64 0, i32 1
  %slots = load ptr, ptr %slots.at
  %slot.at = getelementptr i64, ptr %slots, i64 %source
  %slot = load i64, ptr %slot.at, align 1
  %address = add i64 %slot, %value
  ret i64 %address
}

; The address of one of a loop's words, or `instead` if it lacks that one.
define internal ptr @word(ptr %call, ptr %operand, ptr %instead) nounwind {
  %address = call i64 @operand(ptr %call, ptr %operand)
  %word = inttoptr i64 %address to ptr
  %is_absent = icmp eq i64 %address, 0
  %either = select i1 %is_absent, ptr %instead, ptr %word
  ret ptr %either
}

define internal void @loop(ptr %call, ptr %loop, i32 %outer_round) noinline nounwind {
entry:
  %unused = alloca i32
  %no_limit = alloca i32
  %no_stop = alloca i32
  store i32 -1, ptr %no_limit
  store i32 0, ptr %no_stop
  %pool = load ptr, ptr %call
  %size = load i64, ptr %loop
  %times.at = getelementptr %Loop, ptr %loop, i64 0, i32 2
  %keeps_round.at = getelementptr %Loop, ptr %loop, i64 0, i32 3
  %limit.at = getelementptr %Loop, ptr %loop, i64 0, i32 4
  %flag.at = getelementptr %Loop, ptr %loop, i64 0, i32 5
  %rounds.at = getelementptr %Loop, ptr %loop, i64 0, i32 6
  %stop.at = getelementptr %Loop, ptr %loop, i64 0, i32 7
  %first = getelementptr %Loop, ptr %loop, i64 0, i32 8
  %end = getelementptr i64, ptr %loop, i64 %size
  %limit = call ptr @word(ptr %call, ptr %limit.at, ptr %no_limit)
  %flag = call ptr @word(ptr %call, ptr %flag.at, ptr %unused)
  %rounds = call ptr @word(ptr %call, ptr %rounds.at, ptr %unused)
  %stop = call ptr @word(ptr %call, ptr %stop.at, ptr %no_stop)
  %has_no_flag = icmp eq ptr %flag, %unused
  %keeps_round = load i1, ptr %keeps_round.at
  %most = load i32, ptr %times.at
  %limited = load i32, ptr %limit
  %times = call i32 @llvm.umin.i32(i32 %most, i32 %limited)
  ; Steps without lanes leave a body empty, and counting to 2^32 would take seconds.
  %is_empty = icmp eq ptr %first, %end
  %is_idle = and i1 %is_empty, %has_no_flag
  %is_never = icmp eq i32 %times, 0
  %is_skipped = or i1 %is_idle, %is_never
  br i1 %is_skipped, label %finish, label %round
round:
  %index = phi i32 [0, %entry], [%done, %decide]
  %seen = select i1 %keeps_round, i32 %outer_round, i32 %index
  store i32 0, ptr %flag
  br label %walk
walk:
  %step = phi ptr [%first, %round], [%following, %advance]
  %is_interrupted = call i1 @is_interrupted(ptr %pool)
  br i1 %is_interrupted, label %leave, label %more
more:
  %is_over = icmp eq ptr %step, %end
  br i1 %is_over, label %ended, label %choose
choose:
  %kernel.at = getelementptr %Launch, ptr %step, i64 0, i32 1
  %kernel = load ptr, ptr %kernel.at
  %is_loop = icmp eq ptr %kernel, null
  br i1 %is_loop, label %nested, label %launch
nested:
  call void @loop(ptr %call, ptr %step, i32 %seen)
  br label %advance
launch:
  call void @launch(ptr %call, ptr %step, ptr %kernel, i32 %seen)
  br label %advance
advance:
  %words = load i64, ptr %step
  %following = getelementptr i64, ptr %step, i64 %words
  br label %walk
ended:
  ; A launch polls, but a round may skip all of its launches.
  %done = add i32 %index, 1
  %low_bits = and i32 %done, 63
  %should_poll = icmp eq i32 %low_bits, 0
  br i1 %should_poll, label %poll, label %decide
poll:
  call i64 @poll(ptr %call)
  br label %decide
decide:
  %flag.value = load i32, ptr %flag
  %stop.value = load i32, ptr %stop
  %is_set = icmp ne i32 %flag.value, 0
  %is_wanted = or i1 %is_set, %has_no_flag
  %is_sound = icmp eq i32 %stop.value, 0
  %is_allowed = icmp ult i32 %done, %times
  %may_go_on = and i1 %is_sound, %is_allowed
  %goes_on = and i1 %is_wanted, %may_go_on
  br i1 %goes_on, label %round, label %finish
finish:
  %count = phi i32 [%times, %entry], [%done, %decide]
  store i32 %count, ptr %rounds
  br label %leave
leave:
  ret void
}

; A launch that last took under 6 microseconds is not worth sharing. It may have grown since, as
; with a limit, so the caller runs an eighth of it and looks at the clock before it decides.
; Shared work takes longer in all, so one slow launch must not be enough to share those after it.
define internal void @launch(ptr %call, ptr %step, ptr %kernel, i32 %round) noinline nounwind {
entry:
  %pool = load ptr, ptr %call
  %scratch = call ptr @scratch_of(ptr %pool, i64 0)
  %threads.at = getelementptr %Launch, ptr %step, i64 0, i32 2
  %cost.at = getelementptr %Launch, ptr %step, i64 0, i32 3
  %count.at = getelementptr %Launch, ptr %step, i64 0, i32 4
  %began.at = getelementptr %Call, ptr %call, i64 0, i32 4
  %launches.at = getelementptr %Call, ptr %call, i64 0, i32 6
  %threads = load i64, ptr %threads.at
  %cost = load i64, ptr %cost.at
  %count = load i64, ptr %count.at
  %began = load i64, ptr %began.at
  %launches = load i64, ptr %launches.at
  %one_more = add i64 %launches, 1
  store i64 %one_more, ptr %launches.at
  %with_round = add i64 %count, 1
  %arguments = alloca i64, i64 %with_round, align 64
  store i32 %round, ptr %arguments
  br label %fill
fill:
  %place = phi i64 [0, %entry], [%next, %fill]
  %next = add i64 %place, 1
  %operand = getelementptr %Launch, ptr %step, i64 0, i32 5, i64 %place
  %value = call i64 @operand(ptr %call, ptr %operand)
  %argument = getelementptr i64, ptr %arguments, i64 %next
  store i64 %value, ptr %argument
  %is_full = icmp eq i64 %next, %count
  br i1 %is_full, label %judge, label %fill
judge:
  %was_short = icmp ult i64 %cost, 6000
  br i1 %was_short, label %try, label %share
try:
  %rounded_up = add i64 %threads, 7
  %eighth = lshr i64 %rounded_up, 3
  call void %kernel(ptr %arguments, ptr %scratch, i64 0, i64 %eighth)
  %tried = call i64 @poll(ptr %call)
  %trial = sub i64 %tried, %began
  %is_whole = icmp eq i64 %eighth, %threads
  br i1 %is_whole, label %finish, label %reconsider
reconsider:
  %guess = shl i64 %trial, 3
  %is_short = icmp ult i64 %guess, 12000
  br i1 %is_short, label %alone, label %share
alone:
  call void %kernel(ptr %arguments, ptr %scratch, i64 %eighth, i64 %threads)
  %ended = call i64 @poll(ptr %call)
  %elapsed = sub i64 %ended, %began
  br label %finish
share:
  %first = phi i64 [0, %judge], [%eighth, %reconsider]
  %expected = phi i64 [%cost, %judge], [%guess, %reconsider]
  %measured = call i64 @share(ptr %call, ptr %kernel, ptr %arguments, i64 %first, i64 %threads, i64 %expected)
  br label %finish
finish:
  %latest = phi i64 [%trial, %try], [%elapsed, %alone], [%measured, %share]
  %doubled = shl i64 %cost, 1
  %ceiling = add i64 %doubled, 1000
  %new_cost = call i64 @llvm.umin.i64(i64 %latest, i64 %ceiling)
  store i64 %new_cost, ptr %cost.at
  ret void
}

declare i32 @llvm.umin.i32(i32, i32)
