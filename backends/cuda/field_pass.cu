// Runs a `FieldPass` on the device. Each warp takes one tile at a time, and keeps a partial in each thread.
// The blocks merge their threads' partials, and the block that finishes last merges those of all blocks.
#include <algorithm>
#include <cstdint>

#include "cuda/kernels.hpp"
#include "cuda/launch.hpp"

namespace twinmem::detail::cuda {
namespace {

using Total = Partial<Int128>;

constexpr unsigned pass_warps = block_threads / warp_threads;
/// This many resident blocks leave 80 registers for a thread's batch.
constexpr unsigned pass_blocks_per_multiprocessor = 3;
static_assert(max_reductions_per_pass <= pass_warps, "Warp i merges the partials of reduction i.");

template <class Word>
__device__ Word from_lane(Word word, unsigned lane_mask) {
  if constexpr (sizeof(Word) <= sizeof(std::uint64_t)) {
    return __shfl_xor_sync(~0U, word, static_cast<int>(lane_mask));
  } else {
    const auto bits = static_cast<UInt128>(word);
    return static_cast<Word>(UInt128{from_lane(static_cast<std::uint64_t>(bits >> 64U), lane_mask)} << 64U |
                             from_lane(static_cast<std::uint64_t>(bits), lane_mask));
  }
}

/// Merges the partials of the warp's first `lanes` lanes into its first lane. The other lanes must have empty
/// partials.
template <class Word>
__device__ void merge_warp(Partial<Word>& own, Combine combine, unsigned lanes) {
  if (combine != Combine::Sum) {
    for (unsigned mask = 1; mask < lanes; mask *= 2) {
      own.merge(combine, {0,
                          0,
                          {from_lane(own.words[0], mask), from_lane(own.words[1], mask),
                           from_lane(own.words[2], mask)}});
    }
    return;
  }
  // Agreeing on the window first leaves only additions.
  std::uint32_t window = own.window;
  for (unsigned mask = 1; mask < lanes; mask *= 2) {
    window = max(window, from_lane(window, mask));
    own.specials |= from_lane(own.specials, mask);
  }
  own.raise_window(window);
  for (unsigned mask = 1; mask < lanes; mask *= 2) {
    for (Word& word : own.words) word += from_lane(word, mask);
  }
}

/// Returns the last box from `box` on that does not start after `tile`.
__device__ std::uint32_t box_of_tile(const FieldPass& pass, std::uint32_t box, std::uint64_t tile) {
  for (std::uint32_t end = pass.box_count; end - box > 1;) {
    const std::uint32_t middle = box + (end - box) / 2;
    pass.boxes[middle].first_tile <= tile ? box = middle : end = middle;
  }
  return box;
}

/// Merges the blocks' partials in the last block to get here, and returns false in the others.
__device__ bool merge_blocks(const FieldPass& pass, Total& total) {
  __shared__ bool is_last;
  const unsigned warp = threadIdx.x / warp_threads;
  const unsigned lane = threadIdx.x % warp_threads;
  Total* const of_blocks = pass.workspace.partials() + std::size_t{warp} * gridDim.x;
  if (warp < pass.count && lane == 0) of_blocks[blockIdx.x] = total;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc(pass.workspace.counter, gridDim.x - 1) == gridDim.x - 1;
    if (is_last) __threadfence();
  }
  __syncthreads();
  if (!is_last || warp >= pass.count) return false;
  const Combine combine = pass.reductions[warp].combine;
  total = lane < gridDim.x ? of_blocks[lane] : Total::empty(combine);
  for (unsigned block = lane + warp_threads; block < gridDim.x; block += warp_threads)
    total.merge(combine, of_blocks[block]);
  merge_warp(total, combine, min(gridDim.x, warp_threads));
  return true;
}

/// With a `Capacity` of 1, a thread's partial stays in registers.
template <class T, unsigned Capacity>
__global__ void __launch_bounds__(block_threads, pass_blocks_per_multiprocessor)
    pass_kernel(const GRID_CONSTANT FieldPass pass) {
  __shared__ Total of_warps[Capacity][pass_warps];
  const unsigned count = Capacity == 1 ? 1 : pass.count;
  const unsigned warp = threadIdx.x / warp_threads;
  const unsigned lane = threadIdx.x % warp_threads;
  Partial<std::int64_t> partials[Capacity];
  for (unsigned i = 0; i < count; ++i) partials[i] = Partial<std::int64_t>::empty(pass.reductions[i].combine);

  std::uint32_t number = 0;
  for (std::uint64_t tile = blockIdx.x * pass_warps + warp; tile < pass.tiles;
       tile += gridDim.x * pass_warps) {
    number = box_of_tile(pass, number, tile);
    const ReducedBox& box = pass.boxes[number];
    const std::uint32_t first = static_cast<std::uint32_t>(tile - box.first_tile) * tile_values + lane;
    if (first >= box.values) continue;
    const Batch<T> batch(pass, box, first, warp_threads);
#pragma unroll 1
    for (unsigned i = 0; i < count; ++i) batch.add_to(partials[i], i);
  }

#pragma unroll 1
  for (unsigned i = 0; i < count; ++i) {
    Total total = partials[i].widened();
    merge_warp(total, pass.reductions[i].combine, warp_threads);
    if (lane == 0) of_warps[i][warp] = total;
  }
  __syncthreads();
  Total total = {};
  if (warp < count) {
    const Combine combine = pass.reductions[warp].combine;
    total = lane < pass_warps ? of_warps[warp][lane] : Total::empty(combine);
    merge_warp(total, combine, pass_warps);
  }
  if ((gridDim.x > 1 && !merge_blocks(pass, total)) || warp >= count || lane != 0) return;
  const PartialResult result = {total, pass.reductions[warp].combine, pass.scalar};
  *pass.reductions[warp].partial = result;
  write_results(pass, warp, result);
}

__global__ void results_kernel(const GRID_CONSTANT FieldPass pass) {
  if (threadIdx.x < pass.count) write_results(pass, threadIdx.x, *pass.reductions[threadIdx.x].partial);
}

/// The blocks fill the device once, unless a thread would then add more terms than a partial has room for.
cudaError_t count_blocks(const FieldPass& pass, unsigned& blocks) {
  constexpr std::uint64_t most_tiles_per_block = (std::uint64_t{1} << 22U) / batch_values * pass_warps;
  int device = 0;
  int multiprocessors = 0;
  cudaError_t status = cudaGetDevice(&device);
  if (status == cudaSuccess)
    status = cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  const std::uint64_t wanted =
      std::max<std::uint64_t>(pass_blocks_per_multiprocessor * static_cast<unsigned>(multiprocessors),
                              1 + pass.tiles / most_tiles_per_block);
  blocks = static_cast<unsigned>(std::min<std::uint64_t>(wanted, pass.workspace.blocks));
  return status;
}

}  // namespace

cudaError_t launch_pass(const FieldPass& pass, cudaStream_t stream) {
  if (pass.task == FieldPass::Task::Finish) return launch(results_kernel, 1, stream, pass);
  unsigned blocks = 0;
  if (const cudaError_t status = count_blocks(pass, blocks); status != cudaSuccess) return status;
  if (pass.count == 1 && pass.scalar == Scalar::Float64)
    return launch(pass_kernel<double, 1>, blocks, stream, pass);
  if (pass.count == 1 && pass.scalar == Scalar::Float32)
    return launch(pass_kernel<float, 1>, blocks, stream, pass);
  return with_batch_type(pass.scalar, [&]<class T>(T /*zero*/) {
    return launch(pass_kernel<T, max_reductions_per_pass>, blocks, stream, pass);
  });
}

cudaError_t load_pass_kernels() {
  return load(pass_kernel<double, 1>, pass_kernel<float, 1>, pass_kernel<double, max_reductions_per_pass>,
              pass_kernel<float, max_reductions_per_pass>, pass_kernel<std::int64_t, max_reductions_per_pass>,
              results_kernel);
}

}  // namespace twinmem::detail::cuda
