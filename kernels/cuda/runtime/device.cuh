// What generated kernels lean on. It includes nothing, so that NVRTC can compile it.
#ifndef WEATHERPROOF_DEVICE_CUH
#define WEATHERPROOF_DEVICE_CUH

namespace weatherproof {

using Index = long long;

// A field's pointer is that of its first point inside the walls, so a halo has negative indices.
struct Grid {
  Index nx, ny, nz;  // cells
  Index wx, wy;      // values that memory holds along an axis, with halos and padding

  __device__ Index xy(Index i, Index j) const { return i + wx * j; }
  __device__ Index xz(Index i, Index k) const { return i + wx * k; }
  __device__ Index yz(Index j, Index k) const { return j + wy * k; }
  __device__ Index xyz(Index i, Index j, Index k) const { return i + wx * (j + wy * k); }
};

// The host queues many steps without waiting. Once the clock has halted, they do nothing.
struct Clock {
  Index done, status, halted;
  double time, dt, until;

  __device__ void halt(Index guard) {
    status = guard;
    halted = 1;
  }

  __device__ void tick() {
    ++done;
    time = double(done) * dt;
  }

  template <class Real>
  __device__ void tick(Real taken, Real remaining) {
    ++done;
    dt = double(taken);
    time = taken >= remaining ? until : time + dt;
  }
};

// Unlike fmin and fmax, these let no NaN vanish.
__device__ inline double minimum(double a, double b) { return a < b || a != a ? a : b; }
__device__ inline double maximum(double a, double b) { return a > b || a != a ? a : b; }
__device__ inline double plus(double a, double b) { return a + b; }
__device__ inline float minimum(float a, float b) { return a < b || a != a ? a : b; }
__device__ inline float maximum(float a, float b) { return a > b || a != a ? a : b; }
__device__ inline float plus(float a, float b) { return a + b; }

__host__ __device__ inline Index shares(Index points, Index each) {
  return (points + each - 1) / each;
}

__device__ inline Index end_of_share(Index share, Index each, Index points) {
  return (share + 1) * each < points ? (share + 1) * each : points;
}

// A thread's place among all those launched. Its number does not depend on the size of a block.
struct Seat {
  Index a, b, c, number;
  bool idle;
};

// Blocks of X by Y threads are numbered along one line, which has room for any field.
template <int X, int Y>
__device__ Seat seat_among(Index na) {
  const Index a = Index(blockIdx.x) * X + threadIdx.x;
  return {a, 0, 0, a, a >= na};
}

template <int X, int Y>
__device__ Seat seat_among(Index na, Index nb) {
  const unsigned across = unsigned(shares(na, X));
  const Index a = Index(blockIdx.x % across) * X + threadIdx.x;
  const Index b = Index(blockIdx.x / across) * Y + threadIdx.y;
  return {a, b, 0, a + na * b, a >= na || b >= nb};
}

template <int X, int Y>
__device__ Seat seat_among(Index na, Index nb, Index nc) {
  const unsigned across = unsigned(shares(na, X)), down = unsigned(shares(nb, Y));
  const unsigned row = blockIdx.x / across;
  const Index a = Index(blockIdx.x % across) * X + threadIdx.x;
  const Index b = Index(row % down) * Y + threadIdx.y;
  const Index c = row / down;
  return {a, b, c, a + na * (b + nb * c), a >= na || b >= nb || c >= nc};
}

// In a march, a seat is a warp's. Blocks hold Y warps, which are neighbours so as to share a cache.
[[maybe_unused]] constexpr int WARP = 32;

template <int Y>
__device__ Seat seat_of_warp(Index na, Index nb, Index nc) {
  const unsigned number = blockIdx.x * Y + threadIdx.y, row = number / unsigned(nb);
  const Index c = row / unsigned(na);
  return {row % unsigned(na), number % unsigned(nb), c, number, c >= nc};
}

template <int Y>
__device__ Seat seat_of_warp(Index na, Index nb) {
  const Seat seat = seat_of_warp<Y>(na, 1, nb);
  return {seat.a, seat.c, 0, seat.number, seat.idle};
}

// The value in the lane BY further on. Past an end of the warp, it is this lane's own.
template <int BY, class Value>
__device__ Value from_lane(Value value) {
  if constexpr (BY < 0) return __shfl_up_sync(~0u, value, -BY);
  else return __shfl_down_sync(~0u, value, BY);
}

__device__ inline Index within(Index index, Index first, Index last) {
  return index < first ? first : index > last ? last : index;
}

// A reduction leaves a part for each thread. Each fold makes them this many times fewer, in an
// order that follows from their number alone. A lane writes only what no other lane reads.
[[maybe_unused]] constexpr Index FOLD = 64;

template <class Real, Real (*combine)(Real, Real)>
__device__ void fold_with(Real* parts, Index count, Index lane) {
  const Index lanes = shares(count, FOLD);
  Real total = parts[lane];
  for (Index part = lane + lanes; part < count; part += lanes) total = combine(total, parts[part]);
  parts[lane] = total;
}

template <double (*combine)(double, double)>
__device__ void fold_lane(double* parts, Index count, Index lane) {
  fold_with<double, combine>(parts, count, lane);
}

template <float (*combine)(float, float)>
__device__ void fold_lane(float* parts, Index count, Index lane) {
  fold_with<float, combine>(parts, count, lane);
}

}  // namespace weatherproof

#endif
