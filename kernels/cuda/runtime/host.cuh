// The host's side of any generated kernel: device memory, launches, and the loop over steps.
#ifndef WEATHERPROOF_HOST_CUH
#define WEATHERPROOF_HOST_CUH

#include <cuda_runtime.h>

#include <initializer_list>
#include <new>

#include "device.cuh"

namespace weatherproof {

// Every entry point gives 0, the number of a guard, NO_MEMORY, or CUDA_FAILED less CUDA's code.
constexpr int NO_MEMORY = -1, CUDA_FAILED = -100;

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw status;
}

template <class Work>
int status_of(Work work) {
  try {
    return work();
  } catch (cudaError_t status) {
    return status == cudaErrorMemoryAllocation ? NO_MEMORY : CUDA_FAILED - int(status);
  } catch (const std::bad_alloc&) {
    return NO_MEMORY;
  }
}

// Sizes are along a field's own axes, innermost first.
template <class Real>
struct FieldOf {
  Real *storage = nullptr, *values = nullptr;
  Index counts[3] = {1, 1, 1}, widths[3] = {1, 1, 1};
  Index traffic = 0;  // bytes, to go through it once

  Index points() const { return counts[0] * counts[1] * counts[2]; }
};

using Field = FieldOf<double>;

template <class Real>
void swap(FieldOf<Real>& a, FieldOf<Real>& b) {
  const FieldOf<Real> held = a;
  a = b;
  b = held;
}

struct Threads {
  Index a = 1, b = 1, c = 1;
};

// All that a kernel keeps on the device. Fields is a struct of nothing but Field.
template <class Scalars, class Fields, class Real = double>
class Resident {
 public:
  using Field = FieldOf<Real>;

  Grid grid{};
  Scalars* scalar = nullptr;
  Fields f{};
  Index bytes_moved = 0, bytes_a_step = 0;
  bool swapped = false;  // whether the state is in the arrays in which it did not start

  void open(const char* topology, std::initializer_list<Index> halo, const Index* cells) {
    bool innermost = true;
    for (int axis = 0; axis < 3; ++axis) {
      cells_[axis] = cells[axis];
      halo_[axis] = halo.begin()[axis];
      walls_[axis] = topology[axis] == 'w';
      widths_[axis] = cells[axis] + walls_[axis] + 2 * halo_[axis];
      if (topology[axis] == '-') continue;
      if (innermost && widths_[axis] > 4 * LINE) widths_[axis] = LINE * shares(widths_[axis], LINE);
      innermost = false;
    }
    grid = {cells[0], cells[1], cells[2], widths_[0], widths_[1]};
    int device = 0;
    check(cudaGetDevice(&device));
    check(cudaDeviceGetAttribute(&processors_, cudaDevAttrMultiProcessorCount, device));
    check(cudaMalloc(&scalar, sizeof(Scalars)));
    check(cudaMemset(scalar, 0, sizeof(Scalars)));
  }

  // The first point starts a line of the cache, and so does every long row.
  void reserve(Field& field, const char* place) {
    Index length = 1, first = 0;
    for (int axis = 0, own = 0; axis < 3; ++axis) {
      if (place[axis] == '-') continue;
      field.counts[own] = cells_[axis] + (place[axis] == 'f' && walls_[axis]);
      field.widths[own++] = widths_[axis];
      first += halo_[axis] * length;
      length *= widths_[axis];
    }
    const Index skip = LINE * shares(first, LINE) - first;
    check(cudaMalloc(&field.storage, sizeof(Real) * (skip + length)));
    field.values = field.storage + skip + first;
    field.traffic = Index(sizeof(Real)) * field.points();
  }

  void reserve_parts(Field& parts, Threads threads) {
    parts.counts[0] = threads.a * threads.b * threads.c;
    check(cudaMalloc(&parts.storage, sizeof(Real) * parts.counts[0]));
    parts.values = parts.storage;
  }

  // Gives the first thing that went wrong, and frees the rest all the same.
  cudaError_t release(std::initializer_list<Field> fields) {
    cudaError_t first = cudaFree(scalar);
    const cudaError_t forgotten = graph_ ? cudaGraphExecDestroy(graph_) : cudaSuccess;
    if (first == cudaSuccess) first = forgotten;
    for (const Field& field : fields) {
      const cudaError_t status = cudaFree(field.storage);
      if (first == cudaSuccess) first = status;
    }
    return first;
  }

  // Packed values may be on the host or on the device. Each call moves past those that it uses.
  void take(const Real*& packed, Real* number) { copy(number, packed++, 1); }
  void give(Real*& packed, const Real* number) { copy(packed++, number, 1); }

  void take(const Real*& packed, const Field& field) {
    copy_box(field.values, field.widths, packed, field.counts, field.counts);
    packed += field.points();
  }

  void give(Real*& packed, const Field& field) {
    copy_box(packed, field.counts, field.values, field.widths, field.counts);
    packed += field.points();
  }

  // Waits for all that has been queued.
  template <class Value>
  Value fetch(const Value* there) {
    Value here;
    check(cudaMemcpy(&here, there, sizeof here, cudaMemcpyDeviceToHost));
    return here;
  }

  template <int X, int Y, class Function, class... Arrays>
  void launch(Function function, Threads threads, const Arrays&... arrays) {
    queue<X, Y>(function, threads, arrays.values...);
  }

  // A launch that goes through whole fields, and so counts as traffic.
  template <int X, int Y, class Function, class... Arrays>
  void sweep(Function function, Threads threads, const Arrays&... arrays) {
    launch<X, Y>(function, threads, arrays...);
    bytes_moved += (0 + ... + arrays.traffic);
  }

  // A sweep in which `warps` side by side go along `length` rows, each taking at most `most`. They
  // take as many as will fill the device a whole number of times.
  template <int Y, class Function, class... Arrays>
  void march(Function function, Threads warps, Index length, Index most, const Arrays&... arrays) {
    int blocks = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, WARP * Y, 0));
    const Index across = warps.a * warps.b, room = Index(blocks ? blocks : 1) * Y * processors_;
    const Index bands = room * shares(across * shares(length, most), room) / across;
    const Index rows = shares(length, bands), count = across * shares(length, rows);
    if (count > MOST_BLOCKS) check(cudaErrorInvalidConfiguration);
    queue<WARP, Y>(function, {WARP, count}, rows, arrays.values...);
    bytes_moved += (0 + ... + arrays.traffic);
  }

  // Queues what `work` queued on the first call, as one graph, which costs far less than its
  // launches. So the arrays must be where they were then.
  template <class Work>
  void replay(Work work) {
    if (graph_ == nullptr) record(work);
    check(cudaGraphLaunch(graph_, nullptr));
  }

  template <int X, class Function, class... Others>
  void fold(Function function, const Field& parts, const Others&... others) {
    for (Index count = parts.points(); count > 1; count = shares(count, FOLD)) {
      queue<X, 1>(function, {shares(count, FOLD)}, count, parts.values, others.values...);
    }
  }

 private:
  static constexpr Index LINE = 16, MOST_BLOCKS = 2147483647;
  Index cells_[3] = {}, halo_[3] = {}, widths_[3] = {};
  bool walls_[3] = {};
  int processors_ = 0;
  cudaStream_t stream_ = nullptr;  // the default stream, except while a graph is recorded
  cudaGraphExec_t graph_ = nullptr;

  template <class Work>
  void record(Work work) {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    cudaGraph_t graph = nullptr;
    cudaError_t first = cudaSuccess;
    const auto note = [&](cudaError_t status) { first = first == cudaSuccess ? status : first; };
    try {
      check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed));
      work();
    } catch (cudaError_t status) {
      note(status);
    }
    note(cudaStreamEndCapture(stream_, &graph));
    note(cudaStreamDestroy(stream_));
    stream_ = nullptr;
    if (first == cudaSuccess) note(cudaGraphInstantiateWithFlags(&graph_, graph, 0));
    if (graph != nullptr) note(cudaGraphDestroy(graph));
    check(first);
  }

  template <int X, int Y, class Function, class... Arguments>
  void queue(Function function, Threads threads, Arguments... arguments) {
    const Index blocks = shares(threads.a, X) * shares(threads.b, Y) * threads.c;
    if (blocks > MOST_BLOCKS) check(cudaErrorInvalidConfiguration);
    cudaLaunchConfig_t shape{};
    shape.gridDim = dim3(unsigned(blocks));
    shape.blockDim = dim3(X, Y);
    shape.stream = stream_;
    check(cudaLaunchKernelEx(&shape, function, grid, scalar, arguments...));
  }

  static void copy(Real* to, const Real* from, Index count) {
    check(cudaMemcpy(to, from, sizeof(Real) * count, cudaMemcpyDefault));
  }

  static void copy_box(Real* to, const Index* to_widths, const Real* from,
                       const Index* from_widths, const Index* counts) {
    if (counts[1] * counts[2] == 1) return copy(to, from, counts[0]);
    const size_t row = sizeof(Real) * counts[0];
    cudaMemcpy3DParms box{};
    box.dstPtr = {to, sizeof(Real) * to_widths[0], row, size_t(to_widths[1])};
    box.srcPtr = {const_cast<Real*>(from), sizeof(Real) * from_widths[0], row,
                  size_t(from_widths[1])};
    box.extent = {row, size_t(counts[1]), size_t(counts[2])};
    box.kind = cudaMemcpyDefault;
    check(cudaMemcpy3D(&box));
  }
};

// The entry points. A generated Kernel is a Resident with the methods that these call.

template <class Kernel>
int finalise(void* handle) {
  Kernel* kernel = static_cast<Kernel*>(handle);
  const cudaError_t status = kernel->close();
  delete kernel;
  return status == cudaSuccess ? 0 : CUDA_FAILED - int(status);
}

template <class Kernel, class Real>
int initialise(void** handle, const Index* cells, const Real* scalars, const Real* constants) {
  Kernel* kernel = nullptr;
  const int status = status_of([&] {
    kernel = new Kernel;
    kernel->start(cells, scalars, constants);
    check(cudaDeviceSynchronize());
    return 0;
  });
  if (status != 0 && kernel != nullptr) finalise<Kernel>(kernel);  // the first failure is the cause
  *handle = status == 0 ? kernel : nullptr;
  return status;
}

template <class Kernel, class Real>
int import_state(void* handle, const Real* values) {
  return status_of([&] {
    static_cast<Kernel*>(handle)->take_state(values);
    check(cudaDeviceSynchronize());
    return 0;
  });
}

template <class Kernel, class Real>
int export_state(void* handle, Real* values) {
  return status_of([&] {
    static_cast<Kernel*>(handle)->give_state(values);
    check(cudaDeviceSynchronize());
    return 0;
  });
}

// Queues one step, or a graph of several if there is one and it suits, and gives their number.
template <class Kernel>
Index queue_steps(Kernel& kernel, Index most) {
  const auto step = [&] {
    const Index before = kernel.bytes_moved;
    kernel.step();
    kernel.swap_state();
    kernel.bytes_a_step = kernel.bytes_moved - before;
    kernel.bytes_moved = before;
  };
  if (Kernel::REPLAY == 0 || most < Kernel::REPLAY || kernel.swapped) {
    step();
    kernel.swapped = !kernel.swapped;
    return 1;
  }
  kernel.replay([&] {
    for (Index left = Kernel::REPLAY; left > 0; --left) step();
  });
  return Kernel::REPLAY;
}

template <class Kernel>
int advance(void* handle, Index steps, Index* done, double* time, double* dt, double until) {
  constexpr Index BATCH = 64;
  Kernel& kernel = *static_cast<Kernel*>(handle);
  return status_of([&] {
    Clock clock{*done, 0, 0, *time, *dt, until};
    check(cudaMemcpy(&kernel.scalar->clock, &clock, sizeof clock, cudaMemcpyHostToDevice));
    while (steps > 0 && !clock.halted) {
      const Index batch = BATCH - kernel.swapped;  // so that the next can start with a graph
      const Index queued = steps < batch ? steps : batch;
      steps -= queued;
      const Index done_before = clock.done;
      Index moved[BATCH + 1] = {kernel.bytes_moved};
      for (Index step = 0; step < queued;) {
        for (Index more = queue_steps(kernel, queued - step); more > 0; --more, ++step) {
          moved[step + 1] = moved[step] + kernel.bytes_a_step;
        }
      }
      clock = kernel.fetch(&kernel.scalar->clock);
      // Take back what the host did for the steps that the device did not take.
      const Index idle = queued - (clock.done - done_before);
      if (idle % 2 == 1) {
        kernel.swap_state();
        kernel.swapped = !kernel.swapped;
      }
      kernel.bytes_moved = moved[queued - idle];
    }
    if (clock.status != 0) {
      kernel.undo();
      check(cudaDeviceSynchronize());
    }
    *done = clock.done;
    *time = clock.time;
    *dt = clock.dt;
    return int(clock.status);
  });
}

}  // namespace weatherproof

#endif
