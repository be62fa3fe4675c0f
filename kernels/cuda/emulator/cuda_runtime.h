// Stands in for CUDA's header, so that a C++ compiler can build our CUDA source for the CPU.
// It has no barrier, shared memory or atomic, since generated kernels use none: code that does
// will not compile. Threads run one at a time, in a shuffled order: see threads.h.
#ifndef WEATHERPROOF_EMULATOR_H
#define WEATHERPROOF_EMULATOR_H

#include <math.h>
#include <stddef.h>

#define __host__
#define __device__
#define __global__
#define __launch_bounds__(...)

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

extern dim3 gridDim, blockDim, blockIdx, threadIdx;

using cudaStream_t = struct Stream*;
using cudaGraph_t = struct Graph*;
using cudaGraphExec_t = Graph*;

enum { cudaDevAttrMultiProcessorCount, cudaStreamNonBlocking, cudaStreamCaptureModeRelaxed };

enum cudaError_t : int {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
};

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};

struct cudaDeviceProp {
  char name[256];
  int major, minor;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream = nullptr;
};

struct cudaPitchedPtr {
  void* ptr;
  size_t pitch, xsize, ysize;
};

struct cudaExtent {
  size_t width, height, depth;
};

struct cudaMemcpy3DParms {
  cudaPitchedPtr srcPtr, dstPtr;
  cudaExtent extent;
  cudaMemcpyKind kind;
};

const char* cudaGetErrorName(cudaError_t status);
const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetDevice(int* number);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* device, int number);
cudaError_t cudaMemGetInfo(size_t* available, size_t* total);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaMalloc(void** pointer, size_t bytes);
cudaError_t cudaFree(void* pointer);
cudaError_t cudaMemset(void* to, int byte, size_t bytes);
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind);
cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* box);
cudaError_t cudaDeviceGetAttribute(int* value, int attribute, int number);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* ready, cudaGraph_t graph, int flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready);

namespace emulator {

// A graph keeps a copy of the `bytes` at `thread`, which hold the kernel's arguments.
cudaError_t run_threads(const cudaLaunchConfig_t& shape, void (*call)(void*), void* thread,
                        size_t bytes = 0);
double exchange_in_warp(double value, int by);
void require_on_device(const void* pointer);

template <class Value>
void inspect(const Value&) {}

template <class Value>
void inspect(Value* pointer) {
  require_on_device(pointer);
}

}  // namespace emulator

template <class Value>
cudaError_t cudaMalloc(Value** pointer, size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  *pointer = static_cast<Value*>(memory);
  return status;
}

template <class Value>
Value __shfl_up_sync(unsigned, Value value, unsigned by) {
  return Value(emulator::exchange_in_warp(value, -int(by)));
}

template <class Value>
Value __shfl_down_sync(unsigned, Value value, unsigned by) {
  return Value(emulator::exchange_in_warp(value, int(by)));
}

template <class Function>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function, int, size_t) {
  *blocks = 1;
  return cudaSuccess;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* shape, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  (emulator::inspect(arguments), ...);
  auto thread = [=] { kernel(arguments...); };
  using Thread = decltype(thread);
  const auto call = [](void* it) { (*static_cast<Thread*>(it))(); };
  return emulator::run_threads(*shape, call, &thread, sizeof thread);
}

#endif
