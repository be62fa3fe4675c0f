// A device made of host memory, built to expose mistakes. It says nothing of speed.
//
// Device memory is one arena, which is unreadable except during a launch or a copy. New memory is
// full of NaN, and AddressSanitizer guards the gaps between allocations and all that is freed.
#include <sanitizer/asan_interface.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "threads.h"

// A launch that was recorded. A graph is a list of them, whose head holds none.
struct Graph {
  cudaLaunchConfig_t shape;
  void (*call)(void*);
  void* thread;
  Graph* next;
};

struct Stream {
  Graph *first, *last;
};

// The leak checker needs ptrace, which sandboxes and debuggers deny it.
extern "C" const char* __asan_default_options() { return "detect_leaks=0:exitcode=3"; }

namespace {

constexpr size_t ARENA = size_t(64) << 30, GAP = 64 << 10, MOST_ALLOCATIONS = 1 << 14;

struct Allocation {
  char* start;
  size_t bytes;
};

char* arena = nullptr;
size_t used = GAP;
bool is_open = false;
Allocation allocations[MOST_ALLOCATIONS];
size_t allocated = 0;
struct sigaction sanitizers_handler;

bool on_device(const void* pointer) {
  return arena != nullptr && uintptr_t(pointer) - uintptr_t(arena) < ARENA;
}

void on_bad_access(int, siginfo_t* access, void*) {
  if (on_device(access->si_addr)) {
    fault(is_open ? "an access is out of bounds" : "a device pointer is used on the host");
  }
  sigaction(SIGSEGV, &sanitizers_handler, nullptr);  // the access is tried again, and reported
}

void make_arena() {
  void* memory = mmap(nullptr, ARENA, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) fault("no address space could be reserved");
  arena = static_cast<char*>(memory);
  ASAN_POISON_MEMORY_REGION(arena, GAP);
  struct sigaction ours {};
  ours.sa_sigaction = on_bad_access;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  if (sigaction(SIGSEGV, &ours, &sanitizers_handler) != 0) fault("no handler could be set");
}

// Device memory can be reached while one of these lives.
struct Opened {
  Opened() { set(true); }
  ~Opened() { set(false); }

  static void set(bool open) {
    if (arena == nullptr) make_arena();
    if (mprotect(arena, used, open ? PROT_READ | PROT_WRITE : PROT_NONE) != 0) {
      fault("its memory could not be protected");
    }
    is_open = open;
  }
};

bool suits(cudaMemcpyKind kind, const void* to, const void* from) {
  return kind == cudaMemcpyDefault || kind == 2 * on_device(from) + on_device(to);
}

bool within(dim3 shape, unsigned x, unsigned y, unsigned z) {
  return shape.x && shape.y && shape.z && shape.x <= x && shape.y <= y && shape.z <= z;
}

}  // namespace

void emulator::require_on_device(const void* pointer) {
  if (pointer != nullptr && !on_device(pointer)) fault("a kernel is given a host pointer");
}

cudaError_t emulator::run_threads(const cudaLaunchConfig_t& shape, void (*call)(void*),
                                  void* thread, size_t bytes) {
  gridDim = shape.gridDim;
  blockDim = shape.blockDim;
  if (!within(gridDim, 2147483647, 65535, 65535) || !within(blockDim, 1024, 1024, 64) ||
      blockDim.x * blockDim.y * blockDim.z > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  if (Stream* stream = shape.stream; stream != nullptr && stream->first != nullptr) {
    void* kept = memcpy(malloc(bytes), thread, bytes);
    stream->last = stream->last->next = new Graph{{gridDim, blockDim}, call, kept, nullptr};
    return cudaSuccess;
  }
  const Opened opened;
  run_blocks(call, thread);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = new Stream{};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int) {
  if (stream == nullptr) return cudaErrorInvalidValue;
  stream->first = stream->last = new Graph{};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = stream->first;
  *stream = {};
  return *graph ? cudaSuccess : cudaErrorInvalidValue;
}

// It takes the launches over, so a graph can be made ready only once.
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* ready, cudaGraph_t graph, int) {
  *ready = new Graph(*graph);
  graph->next = nullptr;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t) {
  cudaError_t status = cudaSuccess;
  for (Graph* one = ready->next; one != nullptr && status == cudaSuccess; one = one->next) {
    status = emulator::run_threads(one->shape, one->call, one->thread);
  }
  return status;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  while (Graph* one = graph) {
    graph = one->next;
    free(one->thread);
    delete one;
  }
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) { return cudaGraphDestroy(ready); }

const char* cudaGetErrorName(cudaError_t status) {
  switch (status) {
    case cudaSuccess: return "cudaSuccess";
    case cudaErrorInvalidValue: return "cudaErrorInvalidValue";
    case cudaErrorMemoryAllocation: return "cudaErrorMemoryAllocation";
    case cudaErrorInvalidConfiguration: return "cudaErrorInvalidConfiguration";
  }
  return "cudaErrorUnknown";
}

const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaSuccess: return "all is well";
    case cudaErrorInvalidValue: return "a pointer or size does not suit the call";
    case cudaErrorMemoryAllocation: return "the arena is full";
    case cudaErrorInvalidConfiguration: return "a launch has an illegal shape";
  }
  return "the emulator gives no such status";
}

cudaError_t cudaGetDevice(int* number) {
  *number = 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* device, int number) {
  *device = {"emulated", 0, 0};
  return number == 0 ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaDeviceGetAttribute(int* value, int attribute, int number) {
  *value = 1;
  const bool known = attribute == cudaDevAttrMultiProcessorCount && number == 0;
  return known ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  *available = ARENA - used;
  *total = ARENA;
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  const size_t room = (bytes / GAP + 2) * GAP;
  if (bytes > ARENA || room > ARENA - used || allocated == MOST_ALLOCATIONS) {
    return cudaErrorMemoryAllocation;
  }
  used += room;
  const Opened opened;
  char* start = arena + used - room;
  memset(start, 0xff, bytes);
  ASAN_POISON_MEMORY_REGION(start + bytes, room - bytes);
  allocations[allocated++] = {start, bytes};
  *pointer = start;
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  if (pointer == nullptr) return cudaSuccess;
  for (size_t number = 0; number < allocated; ++number) {
    if (allocations[number].start != pointer) continue;
    ASAN_POISON_MEMORY_REGION(pointer, allocations[number].bytes);
    allocations[number] = allocations[--allocated];
    return cudaSuccess;
  }
  return cudaErrorInvalidValue;
}

cudaError_t cudaMemset(void* to, int byte, size_t bytes) {
  if (!on_device(to)) return cudaErrorInvalidValue;
  const Opened opened;
  memset(to, byte, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  if (!suits(kind, to, from)) return cudaErrorInvalidValue;
  const Opened opened;
  memcpy(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* box) {
  const cudaPitchedPtr &to = box->dstPtr, &from = box->srcPtr;
  const cudaExtent& extent = box->extent;
  if (!suits(box->kind, to.ptr, from.ptr) || extent.width > to.pitch || extent.width > from.pitch ||
      extent.height > to.ysize || extent.height > from.ysize) {
    return cudaErrorInvalidValue;
  }
  const Opened opened;
  for (size_t plane = 0; plane < extent.depth; ++plane) {
    for (size_t row = 0; row < extent.height; ++row) {
      memcpy(static_cast<char*>(to.ptr) + to.pitch * (row + to.ysize * plane),
             static_cast<char*>(from.ptr) + from.pitch * (row + from.ysize * plane), extent.width);
    }
  }
  return cudaSuccess;
}
