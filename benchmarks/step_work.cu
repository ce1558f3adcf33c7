#include "step_work.hpp"

#include <algorithm>

namespace bench {
namespace {

constexpr int threads = 256;

unsigned blocks_for(int count) { return static_cast<unsigned>((count + threads - 1) / threads); }

__device__ int thread_number() { return static_cast<int>(blockIdx.x * threads + threadIdx.x); }

/// Where entry `i` of the six faces lies, in the lower faces' layer `low` or the upper ones' `high`.
__device__ int in_face(int i, int cells, int low, int high) {
  const int side = cells + 2;
  const int face = i / (cells * cells);
  const int across = face % 2 == 0 ? low : high;
  const int first = i % cells + 1;
  const int second = i / cells % cells + 1;
  if (face / 2 == 0) return (second * side + first) * side + across;
  if (face / 2 == 1) return (second * side + across) * side + first;
  return (across * side + second) * side + first;
}

__global__ void pack_faces(const double* u, double* buffer, int cells) {
  const int i = thread_number();
  if (i < 6 * cells * cells) buffer[i] = u[in_face(i, cells, 1, cells)];
}

__global__ void unpack_faces(double* u, const double* buffer, int cells) {
  const int i = thread_number();
  if (i < 6 * cells * cells) u[in_face(i, cells, cells + 1, 0)] = buffer[i];
}

__global__ void relax_kernel(const double* u, double* next, int cells) {
  const int n = thread_number();
  if (n >= cells * cells * cells) return;
  const int row = cells + 2;
  const int plane = row * row;
  const int i = (n / cells / cells + 1) * plane + (n / cells % cells + 1) * row + n % cells + 1;
  next[i] = (u[i - 1] + u[i + 1] + u[i - row] + u[i + row] + u[i - plane] + u[i + plane]) / 6;
}

__global__ void sum_squares_kernel(const double* u, int count, double* sum) {
  double part = 0;
  for (int i = thread_number(); i < count; i += static_cast<int>(gridDim.x * threads)) part += u[i] * u[i];
  for (unsigned lanes = 16; lanes > 0; lanes /= 2) part += __shfl_down_sync(0xffffffff, part, lanes);
  if (threadIdx.x % 32 == 0) atomicAdd(sum, part);
}

__global__ void scale_kernel(double* u, int count, const double* sum) {
  const int i = thread_number();
  if (i < count) u[i] *= 1 + 1e-300 * *sum;
}

__device__ long long nanoseconds_now() {
  long long now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void busy_kernel(long long nanoseconds) {
  for (const long long end = nanoseconds_now() + nanoseconds; nanoseconds_now() < end;) __nanosleep(1000);
}

}  // namespace

void CubeKernels::relax(const double* u, double* next) const {
  relax_kernel<<<blocks_for(cells * cells * cells), threads, 0, stream>>>(u, next, cells);
}

void CubeKernels::sum_squares(const double* u, double* sum) const {
  constexpr unsigned resident_blocks = 264;
  check(cudaMemsetAsync(sum, 0, sizeof *sum, stream));
  sum_squares_kernel<<<std::min(blocks_for(points()), resident_blocks), threads, 0, stream>>>(u, points(),
                                                                                              sum);
}

void CubeKernels::scale(double* u, const double* sum) const {
  scale_kernel<<<blocks_for(points()), threads, 0, stream>>>(u, points(), sum);
}

void CubeKernels::stay_busy(std::chrono::nanoseconds time) const {
  busy_kernel<<<1, 1, 0, stream>>>(time.count());
}

HandWrittenStep::HandWrittenStep(const CubeKernels& cube, int peer)
    : cube_(cube),
      peer_(peer),
      count_(6 * cube.cells * cube.cells),
      buffers_(raw_pinned(2 * sizeof(double) * static_cast<std::size_t>(count_))),
      sum_(raw_pinned(sizeof(double))) {}

void HandWrittenStep::exchange(double* u) {
  auto* const out = reinterpret_cast<double*>(buffers_.get());
  double* const in = out + count_;
  pack_faces<<<blocks_for(count_), threads, 0, cube_.stream>>>(u, out, cube_.cells);
  check(cudaStreamSynchronize(cube_.stream));
  MPI_Sendrecv(out, count_, MPI_DOUBLE, peer_, 0, in, count_, MPI_DOUBLE, peer_, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  unpack_faces<<<blocks_for(count_), threads, 0, cube_.stream>>>(u, in, cube_.cells);
}

void HandWrittenStep::allreduce(const double* part) {
  check(cudaMemcpyAsync(sum_.get(), part, sizeof *part, cudaMemcpyDeviceToHost, cube_.stream));
  check(cudaStreamSynchronize(cube_.stream));
  MPI_Allreduce(MPI_IN_PLACE, sum_.get(), 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

}  // namespace bench
