"""The device code with which a persistent kernel's threads wait for each other."""

TEAM_SOURCE = """
enum { VY_STOP, VY_AGAIN, VY_CANCELLED };

// All the threads of a launch: one block, or with VY_GRID a grid whose blocks are all resident.
struct vy_team {
  static const u32 TOP = 0x80000000u;
  u32* arrivals;  // The arrivals at one barrier add up to TOP, so its end flips the top bit.
  u32* verdicts;  // Four times the number of rounds so far, plus the last verdict.
  const volatile u32* cancel;
  u32 share, phase, rounds;
  i64 polled;

  __device__ vy_team(u32* state, const u32* cancel) : arrivals(state), verdicts(state + 32),
      cancel(cancel), share(blockIdx.x ? 1 : TOP - (gridDim.x - 1)), polled(clock64()) {
#if VY_GRID
    // Neither word can move on before this block has arrived, so no launch needs them cleared.
    if (threadIdx.x == 0) phase = acquire(arrivals) & TOP, rounds = acquire(verdicts) & ~3u;
#endif
  }

  // Wait for every thread, and see what each has written.
  __device__ __forceinline__ void sync() {
    __syncthreads();
#if VY_GRID
    if (threadIdx.x == 0) {
      asm volatile("red.release.gpu.add.u32 [%0], %1;" :: "l"(arrivals), "r"(share) : "memory");
      while ((acquire(arrivals) & TOP) == phase) {}
      phase ^= TOP;
    }
    __syncthreads();
#endif
  }

  // End a round: sync, and have one thread decide for all whether another follows.
  __device__ __forceinline__ u32 next_round(u32* flag, bool rounds_remain) {
    __shared__ u32 verdict;
    __syncthreads();
    if (threadIdx.x == 0) {
#if VY_GRID
      u32 word;
      asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], %2;"
                   : "=r"(word) : "l"(arrivals), "r"(share) : "memory");
      phase ^= TOP, rounds += 4;
      if (((word + share) & TOP) == phase) {
        word = rounds | decide(flag, rounds_remain);
        asm volatile("st.release.gpu.u32 [%0], %1;" :: "l"(verdicts), "r"(word) : "memory");
      } else {
        while (((word = acquire(verdicts)) & ~3u) != rounds) {}
      }
      verdict = word & 3;
#else
      verdict = decide(flag, rounds_remain);
#endif
    }
    __syncthreads();
    return verdict;
  }

  __device__ __forceinline__ u32 decide(u32* flag, bool rounds_remain) {
    // The word is in the host's memory, a microsecond away.
    if (clock64() - polled > 1 << 26) {
      polled = clock64();
      if (*cancel) return VY_CANCELLED;
    }
    return rounds_remain && (!flag || atomicExch(flag, 0)) ? VY_AGAIN : VY_STOP;
  }

#if VY_GRID
  static __device__ __forceinline__ u32 acquire(const u32* word) {
    u32 value;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
  }
#endif
};
"""

# The two words lie in cache lines of their own.
TEAM_STATE_BYTES = 256
