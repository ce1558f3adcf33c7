// Runs a `Partition` on the device. `Find` is a stream compaction of the particles that leave, followed by a
// stable radix sort by destination. The host queues every kernel without knowing how many particles leave.
//
// The kernels are built from CUB's block-level primitives. With 1% of 10 million particles leaving,
// `DeviceSelect::If` and `DeviceRadixSort` take 1.1 to 2.2 times as long. CUB's device-wide algorithms also
// clear CUDA's last-error slot, which a static build shares with the program, and they launch kernels that
// `load_partition_kernels` could not name.
#ifndef __clang_analyzer__  // For clang-tidy, dev-scripts/cuda_for_clang.hpp declares these classes.
#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#endif

#include <bit>
#include <cstdint>

#include "cuda/kernels.hpp"
#include "cuda/launch.hpp"

namespace twinmem::detail::cuda {
namespace {

constexpr unsigned full_warp_mask = ~0U;
constexpr unsigned warps_per_block = block_threads / warp_threads;
constexpr unsigned max_select_blocks = 1024;
constexpr unsigned max_sort_blocks = 56;
constexpr unsigned sort_items_per_thread = 4;
constexpr unsigned sort_tile_items = block_threads * sort_items_per_thread;
constexpr unsigned radix_bits = 8;
constexpr unsigned radix_digits = 1U << radix_bits;
static_assert(radix_digits == block_threads, "In the sort, thread i keeps the counts of digit i.");

using BlockReduce = cub::BlockReduce<unsigned, block_threads>;
using BlockScan = cub::BlockScan<unsigned, block_threads, cub::BLOCK_SCAN_WARP_SCANS>;
using BlockRank = cub::BlockRadixRankMatch<block_threads, radix_bits, /*descending*/ false>;

struct Counters {
  unsigned selected;  ///< It is the length of `leavers`, or 0 if more particles leave than that can hold.
  unsigned buckets;
  unsigned flagged[max_select_blocks];  ///< Each block has found this many leaving particles.
  unsigned histograms[max_sort_blocks][radix_digits];
};
static_assert(sizeof(Counters) <= Partition::counter_bytes);

/// Points to the parts of `Partition::workspace` that the compaction uses.
struct Workspace {
  Counters* counters;
  std::uint32_t* flags;  ///< Each particle has a bit, which is set if the particle leaves.
};

struct Range {
  unsigned begin;
  unsigned end;
};

/// Divides `total` items into a contiguous range for each block, and returns the range of this block.
__device__ Range block_range(unsigned total) {
  const unsigned per_block = (total + gridDim.x - 1) / gridDim.x;
  return {min(total, blockIdx.x * per_block), min(total, (blockIdx.x + 1) * per_block)};
}

__device__ unsigned flag_words(const Partition& partition) {
  return static_cast<unsigned>((partition.count + warp_threads - 1) / warp_threads);
}

__device__ unsigned lane_id() { return threadIdx.x % warp_threads; }
__device__ unsigned warp_id() { return threadIdx.x / warp_threads; }

/// Sets the flags of the particles that leave, and counts them for each block.
__global__ void flag_kernel(const GRID_CONSTANT Partition partition, const Workspace work) {
  __shared__ BlockReduce::TempStorage storage;
  const Range words = block_range(flag_words(partition));
  unsigned flagged = 0;
  for (unsigned word = words.begin + warp_id(); word < words.end; word += warps_per_block) {
    const std::size_t i = std::size_t{word} * warp_threads + lane_id();
    const bool leaves = i < partition.count && partition.destination(i) != partition.own_rank;
    const unsigned bits = __ballot_sync(full_warp_mask, leaves);
    if (lane_id() == 0) work.flags[word] = bits;
    flagged += leaves ? 1 : 0;
  }
  flagged = BlockReduce(storage).Sum(flagged);
  if (threadIdx.x == 0) work.counters->flagged[blockIdx.x] = flagged;
}

/// Writes the flagged particles to `leavers`, in order. This kernel needs the same grid as `flag_kernel`.
__global__ void select_kernel(const GRID_CONSTANT Partition partition, const Workspace work) {
  __shared__ BlockScan::TempStorage storage;
  unsigned selected = 0;
  // The whole block calls this together. Each thread gets the offset of its `count` entries in `leavers`.
  const auto reserve = [&](unsigned count) {
    unsigned offset = 0;
    unsigned total = 0;
    BlockScan(storage).ExclusiveSum(count, offset, total);
    __syncthreads();
    offset += selected;
    selected += total;
    return offset;
  };
  unsigned in_earlier_blocks = 0;
  for (unsigned block = threadIdx.x; block < blockIdx.x; block += block_threads)
    in_earlier_blocks += work.counters->flagged[block];
  reserve(in_earlier_blocks);
  const unsigned first_of_block = selected;

  const Range words = block_range(flag_words(partition));
  for (unsigned tile = words.begin; tile < words.end; tile += block_threads) {
    const unsigned word = tile + threadIdx.x;
    unsigned bits = word < words.end ? work.flags[word] : 0;
    for (unsigned offset = reserve(__popc(bits)); bits != 0 && offset < partition.capacity;
         bits &= bits - 1) {
      partition.leavers[offset++].index = word * warp_threads + __popc(~bits & (bits - 1));
    }
  }
  // A destination can take a tree search, so the block's entries are divided evenly among its threads.
  __syncthreads();
  for (std::size_t i = first_of_block + threadIdx.x; i < selected && i < partition.capacity;
       i += block_threads)
    partition.leavers[i].rank = partition.destination(partition.leavers[i].index);

  if (blockIdx.x != gridDim.x - 1 || threadIdx.x != 0) return;
  *partition.found = selected;
  work.counters->selected = selected <= partition.capacity ? selected : 0;
  work.counters->buckets = 0;
}

/// Describes one pass of the radix sort, which is a stable sort by one digit of the keys.
struct SortPass {
  const Departure* input;
  Departure* output;
  unsigned shift;

  // NOLINTNEXTLINE(readability-identifier-naming): CUB calls a digit extractor by this name
  __device__ unsigned Digit(std::uint32_t key) const { return (key >> shift) % radix_digits; }
};

/// Counts the digits in each block's range of the input.
__global__ void histogram_kernel(const GRID_CONSTANT Partition partition, Counters* counters,
                                 const SortPass pass) {
  __shared__ unsigned histogram[radix_digits];
  histogram[threadIdx.x] = 0;
  __syncthreads();
  const Range range = block_range(counters->selected);
#pragma unroll 4
  for (unsigned i = range.begin + threadIdx.x; i < range.end; i += block_threads)
    atomicAdd(&histogram[pass.Digit(partition.key(pass.input[i].rank))], 1U);
  __syncthreads();
  counters->histograms[blockIdx.x][threadIdx.x] = histogram[threadIdx.x];
}

/// Returns the output offset of this block's first entry whose digit is `threadIdx.x`.
__device__ unsigned first_offset_of_digit(const Counters& counters) {
  __shared__ BlockScan::TempStorage storage;
  unsigned in_all_blocks = 0;
  unsigned in_earlier_blocks = 0;
#pragma unroll 16
  for (unsigned block = 0; block < gridDim.x; ++block) {
    const unsigned count = counters.histograms[block][threadIdx.x];
    in_all_blocks += count;
    in_earlier_blocks += block < blockIdx.x ? count : 0;
  }
  unsigned with_lower_digits = 0;
  BlockScan(storage).ExclusiveSum(in_all_blocks, with_lower_digits);
  return with_lower_digits + in_earlier_blocks;
}

/// Moves each entry to its offset in the output. This kernel needs the same grid as `histogram_kernel`.
__global__ void scatter_kernel(const GRID_CONSTANT Partition partition, Counters* counters,
                               const SortPass pass) {
  __shared__ BlockRank::TempStorage storage;
  __shared__ unsigned output_offsets[radix_digits];    // Each digit's first entry goes here.
  __shared__ unsigned tile_offsets[radix_digits + 1];  // Each digit starts here in the sorted tile.
  const Range range = block_range(counters->selected);
  output_offsets[threadIdx.x] = first_offset_of_digit(*counters);
  if (threadIdx.x == 0) tile_offsets[radix_digits] = sort_tile_items;

  for (unsigned tile = range.begin; tile < range.end; tile += sort_tile_items) {
    // `BlockRank` takes a warp-striped tile. The last tile is padded with keys that sort after all others.
    const unsigned first = tile + warp_id() * warp_threads * sort_items_per_thread + lane_id();
    Departure entries[sort_items_per_thread];
    std::uint32_t keys[sort_items_per_thread];
    for (unsigned item = 0; item < sort_items_per_thread; ++item) {
      const unsigned i = first + item * warp_threads;
      entries[item] = pass.input[min(i, range.end - 1)];
      keys[item] = i < range.end ? partition.key(entries[item].rank) : ~0U;
    }
    int positions[sort_items_per_thread];
    int digit_start[1];
    BlockRank(storage).RankKeys(keys, positions, pass, digit_start);
    tile_offsets[threadIdx.x] = static_cast<unsigned>(digit_start[0]);
    __syncthreads();
    for (unsigned item = 0; item < sort_items_per_thread; ++item) {
      const unsigned digit = pass.Digit(keys[item]);
      const unsigned within_digit = static_cast<unsigned>(positions[item]) - tile_offsets[digit];
      if (first + item * warp_threads < range.end)
        pass.output[output_offsets[digit] + within_digit] = entries[item];
    }
    const unsigned in_tile = tile_offsets[threadIdx.x + 1] - tile_offsets[threadIdx.x];
    __syncthreads();
    output_offsets[threadIdx.x] += in_tile;
  }
}

/// Writes a bucket for each run of equal keys in `by_rank`.
__global__ void buckets_kernel(const GRID_CONSTANT Partition partition, Counters* counters) {
  const std::size_t selected = counters->selected;
  for (std::size_t i = thread_along_x(); i < selected; i += threads_along_x()) {
    if (i == 0 || partition.key(partition.by_rank[i].rank) != partition.key(partition.by_rank[i - 1].rank))
      partition.buckets[atomicAdd(&counters->buckets, 1U)] = partition.bucket_at(i, selected);
  }
}

__global__ void steps_kernel(const GRID_CONSTANT Partition partition) {
  for (std::size_t i = thread_along_x(); i < partition.steps(); i += threads_along_x()) partition.run_step(i);
}

cudaError_t launch_find(const Partition& partition, cudaStream_t stream) {
  auto* const sort_buffer = reinterpret_cast<Departure*>(partition.workspace + Partition::counter_bytes);
  const Workspace work = {reinterpret_cast<Counters*>(partition.workspace),
                          reinterpret_cast<std::uint32_t*>(sort_buffer + partition.capacity)};
  cudaError_t status = cudaSuccess;
  const auto run = [&](auto* kernel, unsigned blocks, const auto&... arguments) {
    if (status == cudaSuccess) status = launch(kernel, blocks, stream, partition, arguments...);
  };
  for (auto* kernel : {flag_kernel, select_kernel})
    run(kernel, blocks_for(partition.count, 1, max_select_blocks), work);

  // The passes alternate between two buffers, so that the last pass writes to `by_rank`.
  const unsigned passes = (std::bit_width(partition.key_count() - 1) + radix_bits - 1) / radix_bits;
  const Departure* input = partition.leavers;
  for (unsigned i = 0; i < passes; ++i) {
    const SortPass pass = {input, (passes - i) % 2 == 1 ? partition.by_rank : sort_buffer, i * radix_bits};
    for (auto* kernel : {histogram_kernel, scatter_kernel})
      run(kernel, blocks_for(partition.capacity, sort_items_per_thread, max_sort_blocks), work.counters,
          pass);
    input = pass.output;
  }
  run(buckets_kernel, blocks_for(partition.capacity, 1, 1024), work.counters);
  return status;
}

}  // namespace

cudaError_t launch_partition(const Partition& partition, cudaStream_t stream) {
  if (partition.task == Partition::Task::Find) return launch_find(partition, stream);
  return launch(steps_kernel, blocks_for(partition.steps(), 1, 4096), stream, partition);
}

cudaError_t load_partition_kernels() {
  return load(flag_kernel, select_kernel, histogram_kernel, scatter_kernel, buckets_kernel, steps_kernel);
}

}  // namespace twinmem::detail::cuda
