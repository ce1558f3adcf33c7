#include "by_hand.hpp"

#include <algorithm>

namespace bench {
namespace {

constexpr int threads = 256;

__device__ int thread_in_row() { return static_cast<int>(blockIdx.x * threads + threadIdx.x); }

template <bool Packs>
__global__ void halo_kernel(const Segment* table, const __grid_constant__ FieldPointers fields, int side,
                            double* buffer) {
  const Segment s = table[blockIdx.y];
  if (!Packs && s.offset < 0) return;
  double* const field = fields.field[s.field];
  for (int i = thread_in_row(); i < s.nx * s.ny * s.nz; i += static_cast<int>(gridDim.x * threads)) {
    const int cell = (i / s.nx / s.ny * side + i / s.nx % s.ny) * side + i % s.nx;
    if (!Packs) {
      field[s.to + cell] = buffer[s.offset + i];
    } else if (s.offset < 0) {
      field[s.to + cell] = field[s.from + cell];
    } else {
      buffer[s.offset + i] = field[s.from + cell];
    }
  }
}

__global__ void gather(double* buffer, const double* field, const int* indices, int count) {
  const int i = thread_in_row();
  if (i < count) buffer[i] = field[indices[i]];
}

__global__ void scatter(double* field, const double* buffer, const int* indices, int count) {
  const int i = thread_in_row();
  if (i < count) field[indices[i]] = buffer[i];
}

double* doubles(const RawMemory& memory) { return reinterpret_cast<double*>(memory.get()); }

std::size_t bytes_of(int doubles) { return sizeof(double) * static_cast<std::size_t>(doubles); }

unsigned blocks_for(int count, int most = 64) {
  return static_cast<unsigned>(std::min((count + threads - 1) / threads, most));
}

}  // namespace

HandWrittenHalo::HandWrittenHalo(MPI_Comm comm, int cells, Style style)
    : comm_(comm), side_(cells + 2 * halo_depth), style_(style) {
  int rank = 0;
  int ranks = 1;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &ranks);
  peer_ = (rank + 1) % ranks;
  for (int field = 0; field < halo_fields; ++field) {
    for (int direction = 0; direction < 27; ++direction) {
      if (direction == 13) continue;
      const int steps[3] = {direction % 3 - 1, direction / 3 % 3 - 1, direction / 9 - 1};
      Segment s = {field,
                   0,
                   0,
                   steps[0] ? halo_depth : cells,
                   steps[1] ? halo_depth : cells,
                   steps[2] ? halo_depth : cells,
                   -1};
      for (int axis = 2; axis >= 0; --axis) {
        s.from = s.from * side_ + (steps[axis] > 0 ? cells : halo_depth);
        s.to = s.to * side_ + (steps[axis] == 0 ? halo_depth : steps[axis] > 0 ? 0 : cells + halo_depth);
      }
      // A lone rank sends everything to itself through MPI; two copy their own faces on the device.
      if (ranks == 1 || steps[0] != 0) {
        s.offset = count_;
        count_ += s.nx * s.ny * s.nz;
      }
      segments_.push_back(s);
    }
  }
  table_ = raw_device(segments_.size() * sizeof(Segment));
  check(
      cudaMemcpy(table_.get(), segments_.data(), segments_.size() * sizeof(Segment), cudaMemcpyHostToDevice));
  check(cudaDeviceSynchronize());
  if (style != Style::GpuAware) pinned_ = raw_pinned(2 * bytes_of(count_));
  if (style != Style::Fused) device_ = raw_device(2 * bytes_of(count_));
}

void HandWrittenHalo::exchange(const FieldPointers& fields, cudaStream_t stream) {
  if (style_ == Style::PerFace) return exchange_per_face(fields, stream);
  double* const out = doubles(style_ == Style::Fused ? pinned_ : device_);
  double* const in = out + count_;
  const auto* const table = reinterpret_cast<const Segment*>(table_.get());
  const int cells = side_ - 2 * halo_depth;
  const dim3 grid(blocks_for(cells * cells * halo_depth), static_cast<unsigned>(segments_.size()));
  MPI_Request requests[2];
  halo_kernel<true><<<grid, threads, 0, stream>>>(table, fields, side_, out);
  MPI_Irecv(in, count_, MPI_DOUBLE, peer_, 0, comm_, &requests[0]);
  check(cudaStreamSynchronize(stream));
  MPI_Isend(out, count_, MPI_DOUBLE, peer_, 0, comm_, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  halo_kernel<false><<<grid, threads, 0, stream>>>(table, fields, side_, in);
}

void HandWrittenHalo::exchange_per_face(const FieldPointers& fields, cudaStream_t stream) {
  const auto* const table = reinterpret_cast<const Segment*>(table_.get());
  const auto size = [&](std::size_t i) { return segments_[i].nx * segments_[i].ny * segments_[i].nz; };
  const auto at = [&](const RawMemory& memory, std::size_t i, int half) {
    return doubles(memory) + (half == 0 ? 0 : count_) + segments_[i].offset;
  };
  const std::size_t count = segments_.size();
  std::vector<MPI_Request> requests(2 * count);
  for (std::size_t i = 0; i < count; ++i) {
    MPI_Irecv(at(pinned_, i, 1), size(i), MPI_DOUBLE, peer_, 0, comm_, &requests[i]);
    halo_kernel<true>
        <<<blocks_for(size(i)), threads, 0, stream>>>(table + i, fields, side_, doubles(device_));
    check(cudaMemcpyAsync(at(pinned_, i, 0), at(device_, i, 0), bytes_of(size(i)), cudaMemcpyDeviceToHost,
                          stream));
  }
  check(cudaStreamSynchronize(stream));
  for (std::size_t i = 0; i < count; ++i)
    MPI_Isend(at(pinned_, i, 0), size(i), MPI_DOUBLE, peer_, 0, comm_, &requests[count + i]);
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  for (std::size_t i = 0; i < count; ++i) {
    check(cudaMemcpyAsync(at(device_, i, 1), at(pinned_, i, 1), bytes_of(size(i)), cudaMemcpyHostToDevice,
                          stream));
    halo_kernel<false>
        <<<blocks_for(size(i)), threads, 0, stream>>>(table + i, fields, side_, doubles(device_) + count_);
  }
}

HandWrittenIndexed::HandWrittenIndexed(const std::vector<int>& sends, const std::vector<int>& receives)
    : count_(static_cast<int>(sends.size())),
      lists_(raw_device(2 * sizeof(int) * sends.size())),
      pinned_(raw_pinned(2 * sizeof(double) * sends.size())),
      device_(raw_device(sizeof(double) * sends.size())) {
  const std::size_t bytes = sizeof(int) * sends.size();
  check(cudaMemcpy(lists_.get(), sends.data(), bytes, cudaMemcpyHostToDevice));
  check(cudaMemcpy(lists_.get() + bytes, receives.data(), bytes, cudaMemcpyHostToDevice));
  check(cudaDeviceSynchronize());
}

void HandWrittenIndexed::exchange(double* field, cudaStream_t stream) {
  const auto* const lists = reinterpret_cast<const int*>(lists_.get());
  const unsigned blocks = blocks_for(count_, count_);
  double* const in = doubles(pinned_) + count_;
  MPI_Request requests[2];
  gather<<<blocks, threads, 0, stream>>>(doubles(device_), field, lists, count_);
  check(cudaMemcpyAsync(pinned_.get(), device_.get(), bytes_of(count_), cudaMemcpyDeviceToHost, stream));
  MPI_Irecv(in, count_, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[0]);
  check(cudaStreamSynchronize(stream));
  MPI_Isend(pinned_.get(), count_, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  check(cudaMemcpyAsync(device_.get(), in, bytes_of(count_), cudaMemcpyHostToDevice, stream));
  scatter<<<blocks, threads, 0, stream>>>(field, doubles(device_), lists + count_, count_);
}

}  // namespace bench
