#include <mpi.h>

#include <array>

#include "pencils_by_hand.hpp"

namespace bench {
namespace {

constexpr std::size_t cells = HandWrittenPencils::cells;
constexpr std::size_t half = cells / 2;
/// Each rank has a message of this many values for each rank.
constexpr std::size_t message = half * half * cells;
constexpr std::size_t message_bytes = message * sizeof(double);

constexpr unsigned tile = 32;
constexpr unsigned rows_at_once = 8;
constexpr dim3 tiles(half / tile, half / tile, cells);
constexpr dim3 threads(tile, rows_at_once);

/// Transposes `half` rows of `half` values in each plane. The rows of `to` start `pitch` values apart.
__global__ void swap_x_and_y(const double* from, double* to, std::size_t pitch) {
  __shared__ double values[tile][tile + 1];  // NOLINT(*-avoid-c-arrays): shared memory
  const std::size_t x = std::size_t{blockIdx.x} * tile;
  const std::size_t y = std::size_t{blockIdx.y} * tile;
  const std::size_t first_row = blockIdx.z * half + threadIdx.y;
  for (unsigned row = 0; row < tile; row += rows_at_once)
    values[threadIdx.y + row][threadIdx.x] = from[(first_row + y + row) * cells + x + threadIdx.x];
  __syncthreads();
  for (unsigned row = 0; row < tile; row += rows_at_once)
    to[(first_row + x + row) * pitch + y + threadIdx.x] = values[threadIdx.x][threadIdx.y + row];
}

__global__ void unpack_rows(const double* buffer, double* to) {
  const std::size_t y = blockIdx.x * tile + threadIdx.x;
  const std::size_t first_row = blockIdx.z * half + std::size_t{blockIdx.y} * tile + threadIdx.y;
  for (unsigned row = 0; row < tile; row += rows_at_once)
    to[(first_row + row) * cells + y] = buffer[(first_row + row) * half + y];
}

}  // namespace

HandWrittenPencils::HandWrittenPencils(int rank, cudaStream_t stream)
    : rank_(rank),
      stream_(stream),
      device_(raw_device(2 * message_bytes)),
      outgoing_(raw_pinned(2 * message_bytes)),
      incoming_(raw_pinned(2 * message_bytes)) {}

void HandWrittenPencils::with_alltoall(const double* from, double* to) {
  auto* const buffer = reinterpret_cast<double*>(device_.get());
  for (std::size_t peer = 0; peer < 2; ++peer)
    swap_x_and_y<<<tiles, threads, 0, stream_>>>(from + peer * half, buffer + peer * message, half);
  check(cudaMemcpyAsync(outgoing_.get(), buffer, 2 * message_bytes, cudaMemcpyDeviceToHost, stream_));
  check(cudaStreamSynchronize(stream_));
  MPI_Alltoall(outgoing_.get(), message, MPI_DOUBLE, incoming_.get(), message, MPI_DOUBLE, MPI_COMM_WORLD);
  check(cudaMemcpyAsync(buffer, incoming_.get(), 2 * message_bytes, cudaMemcpyHostToDevice, stream_));
  for (std::size_t peer = 0; peer < 2; ++peer)
    unpack_rows<<<tiles, threads, 0, stream_>>>(buffer + peer * message, to + peer * half);
}

void HandWrittenPencils::with_alltoallv(const double* from, double* to) {
  auto* const buffer = reinterpret_cast<double*>(device_.get());
  const auto self = static_cast<std::size_t>(rank_);
  const std::size_t peer = 1 - self;
  swap_x_and_y<<<tiles, threads, 0, stream_>>>(from + peer * half, buffer, half);
  check(cudaMemcpyAsync(outgoing_.get(), buffer, message_bytes, cudaMemcpyDeviceToHost, stream_));
  check(cudaStreamSynchronize(stream_));
  swap_x_and_y<<<tiles, threads, 0, stream_>>>(from + self * half, to + self * half, cells);
  std::array<int, 2> counts = {};
  counts.at(peer) = message;
  const std::array<int, 2> offsets = {};
  MPI_Alltoallv(outgoing_.get(), counts.data(), offsets.data(), MPI_DOUBLE, incoming_.get(), counts.data(),
                offsets.data(), MPI_DOUBLE, MPI_COMM_WORLD);
  check(cudaMemcpyAsync(buffer, incoming_.get(), message_bytes, cudaMemcpyHostToDevice, stream_));
  unpack_rows<<<tiles, threads, 0, stream_>>>(buffer, to + peer * half);
}

}  // namespace bench
