// This kernel packs and unpacks buffers of MPI datatypes. Each thread takes words of the packed bytes, so
// that accesses to pinned memory are coalesced, and finds where each word lies in the buffer.
#include <algorithm>
#include <cstdint>

#include "cuda/kernels.hpp"
#include "cuda/launch.hpp"

namespace twinmem::detail::cuda {
namespace {

template <std::size_t Capacity>
struct PackJobs {
  PackJob job[Capacity];
};

template <std::size_t Capacity>
__global__ void packing_kernel(const GRID_CONSTANT PackJobs<Capacity> jobs, Packing direction) {
  const PackJob& job = jobs.job[blockIdx.y];
  const std::uint64_t step = threads_along_x() * job.word_bytes;
#pragma unroll 1
  for (std::uint64_t done = thread_along_x() * job.word_bytes; done < job.end - job.begin; done += step) {
    std::byte* const in_buffer = job.address_of(job.run_at(job.begin + done));
    std::byte* const to = direction == Packing::Pack ? job.packed + done : in_buffer;
    const std::byte* const from = direction == Packing::Pack ? in_buffer : job.packed + done;
    with_word(job.word_bytes, [&](auto word) {
      using Word = decltype(word);
      *reinterpret_cast<Word*>(to) = *reinterpret_cast<const Word*>(from);
    });
  }
}

template <std::size_t Capacity>
cudaError_t launch_jobs(Packing direction, std::span<const PackJob> jobs, cudaStream_t stream) {
  PackJobs<Capacity> argument = {};
  std::copy(jobs.begin(), jobs.end(), argument.job);
  constexpr unsigned most_blocks = 2048;  // These fill any GPU, and their threads loop over a longer job.
  unsigned blocks = 1;
  for (const PackJob& job : jobs)
    blocks = std::max(blocks, blocks_for(job.end - job.begin, job.word_bytes, most_blocks));
  return launch(packing_kernel<Capacity>, {blocks, static_cast<unsigned>(jobs.size())}, stream, argument,
                direction);
}

}  // namespace

cudaError_t launch_packing(Packing direction, std::span<const PackJob> jobs, cudaStream_t stream) {
  return jobs.size() == 1 ? launch_jobs<1>(direction, jobs, stream)
                          : launch_jobs<max_jobs_per_launch>(direction, jobs, stream);
}

cudaError_t load_packing_kernels() { return load(packing_kernel<1>, packing_kernel<max_jobs_per_launch>); }

}  // namespace twinmem::detail::cuda
