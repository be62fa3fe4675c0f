// Runs a launch's threads one at a time, in a shuffled order. Only one unit may include this.
//
// The lanes of a warp each have a stack, and take turns: one runs until it ends, or comes to an
// exchange, at which it waits for all the others.
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "cuda_runtime.h"

dim3 gridDim, blockDim, blockIdx, threadIdx;

namespace {

[[noreturn]] void fault(const char* what) {
  const char* pieces[] = {"emulated device: ", what, "\n"};
  for (const char* piece : pieces) {
    if (write(STDERR_FILENO, piece, strlen(piece)) < 0) break;
  }
  _exit(3);
}

// The same on every run, so that a verdict never depends on luck.
uint64_t draw() {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state >> 24;
}

uint64_t common_divisor(uint64_t a, uint64_t b) { return b == 0 ? a : common_divisor(b, a % b); }

// Visits each number below `count` once, by a stride that has no factor of it.
template <class Visit>
void shuffled(uint64_t count, Visit visit) {
  uint64_t at = draw() % count, stride = 1 + draw() % count;
  while (common_divisor(stride, count) != 1) ++stride;
  for (uint64_t visited = 0; visited < count; ++visited, at = (at + stride) % count) visit(at);
}

dim3 place_in(dim3 shape, uint64_t at) {
  return dim3(at % shape.x, at / shape.x % shape.y, at / shape.x / shape.y);
}

constexpr unsigned LANES = 32;
constexpr size_t STACK = 8 << 20, FENCE = 64 << 10;

struct Context {
  ucontext_t start;
  void* place[5];
  bool started;
};

// swapcontext would do, but it calls the system each time, and the sanitizer complains of it.
#if defined(__clang__) && !defined(__x86_64__)
void hand_over(Context& from, Context& to) { swapcontext(&from.start, &to.start); }
#else
__attribute__((noinline, no_sanitize("address", "undefined"))) void resume(Context& to) {
  if (to.started) __builtin_longjmp(to.place, 1);
  setcontext(&to.start);
  fault("a thread could not be started");
}

__attribute__((noinline, no_sanitize("address", "undefined"))) void hand_over(Context& from,
                                                                              Context& to) {
  from.started = true;
  if (__builtin_setjmp(from.place) == 0) resume(to);
}
#endif

struct Lane {
  Context context;
  dim3 index;
  bool waiting;
  int by;
  double offered, received;
};

Context scheduler;
Lane lanes[LANES], *running = nullptr;
void (*kernel_call)(void*), *kernel_thread;

void serve_as_lane() {
  for (;;) {
    kernel_call(kernel_thread);
    hand_over(running->context, scheduler);
  }
}

void give_stack(ucontext_t& start) {
  const int kind = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* stack = mmap(nullptr, STACK, PROT_READ | PROT_WRITE, kind, -1, 0);
  if (stack == MAP_FAILED || mprotect(stack, FENCE, PROT_NONE) != 0 || getcontext(&start) != 0) {
    fault("a thread could not be given a stack");
  }
  start.uc_stack.ss_sp = stack;
  start.uc_stack.ss_size = STACK;
  makecontext(&start, serve_as_lane, 0);
}

void run_warp(unsigned first, unsigned count) {
  for (unsigned lane = 0; lane < count; ++lane) {
    if (lanes[lane].context.start.uc_stack.ss_sp == nullptr) give_stack(lanes[lane].context.start);
    lanes[lane].index = place_in(blockDim, first + lane);
  }
  for (;;) {
    unsigned waiting = 0;
    shuffled(count, [&](uint64_t lane) {
      running = &lanes[lane];
      running->waiting = false;
      threadIdx = running->index;
      hand_over(scheduler, running->context);
      waiting += running->waiting;
    });
    if (waiting == 0) return;
    for (unsigned lane = 0; lane < LANES; ++lane) {
      if (waiting < LANES || lanes[lane].by != lanes[0].by) fault("a lane misses a shuffle");
      const unsigned other = lane + lanes[lane].by;
      lanes[lane].received = lanes[other < LANES ? other : lane].offered;
    }
  }
}

// As many as gridDim and blockDim say.
void run_blocks(void (*call)(void*), void* thread) {
  kernel_call = call;
  kernel_thread = thread;
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  shuffled(uint64_t(gridDim.x) * gridDim.y * gridDim.z, [&](uint64_t block) {
    blockIdx = place_in(gridDim, block);
    shuffled((threads + LANES - 1) / LANES, [&](uint64_t warp) {
      const unsigned first = unsigned(warp) * LANES;
      run_warp(first, threads - first < LANES ? threads - first : LANES);
    });
  });
}

}  // namespace

double emulator::exchange_in_warp(double value, int by) {
  Lane& lane = *running;
  lane.offered = value;
  lane.by = by;
  lane.waiting = true;
  hand_over(lane.context, scheduler);
  return lane.received;
}
