// Runs a `FieldPass` on the device. Each warp takes one tile at a time, and keeps a partial in each thread.
// The blocks merge their threads' partials, and then merge with each other in groups of 32.
#include <algorithm>
#include <cstdint>

#include "communication/batch.hpp"
#include "cuda/kernels.hpp"
#include "cuda/launch.hpp"

namespace twinmem::detail::cuda {
namespace {

constexpr unsigned pass_warps = block_threads / warp_threads;
constexpr unsigned pass_blocks_per_multiprocessor = 4;
static_assert(tile_batches == warp_threads);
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

/// Merges the partials of the warp's first `Lanes` lanes into its first lane.
template <unsigned Lanes, class Word>
__device__ void merge_warp(Partial<Word>& own, Combine combine) {
  if (combine != Combine::Sum) {
#pragma unroll 1
    for (unsigned mask = 1; mask < Lanes; mask *= 2) {
      Partial<Word> other = own;
      for (Word& word : other.words) word = from_lane(word, mask);
      own.merge(combine, other);
    }
    return;
  }
  // Agreeing on the window first leaves only additions.
#if __CUDA_ARCH__ >= 800
  const std::uint32_t window = __reduce_max_sync(~0U, own.window);
  own.specials = __reduce_or_sync(~0U, own.specials);
#else
  std::uint32_t window = own.window;
  for (unsigned mask = 1; mask < Lanes; mask *= 2) {
    window = max(window, from_lane(window, mask));
    own.specials |= from_lane(own.specials, mask);
  }
#endif
  own.raise_window(window);
  for (unsigned mask = 1; mask < Lanes; mask *= 2) {
    for (Word& word : own.words) word += from_lane(word, mask);
  }
}

/// Adds 1 to a counter that wraps around to zero after `last`, and returns its old value. Whoever gets `last`
/// then sees what the other threads wrote before their calls.
__device__ unsigned count_arrival(std::uint32_t* counter, unsigned last) {
#if __CUDA_ARCH__ >= 700
  unsigned before = 0;
  asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(last) : "memory");
#else
  __threadfence();
  const unsigned before = atomicInc(counter, last);
  __threadfence();
#endif
  return before;
}

/// Merges the blocks' totals of one reduction, a warp's worth of blocks at a time. In each group, the block
/// that arrives last goes on with the group's total. Returns true in the one block that gets the total of
/// all.
template <class Word>
__device__ bool merge_blocks(Partial<Word>& total, Combine combine, const PassWorkspace::Slots& slots) {
  const unsigned lane = threadIdx.x % warp_threads;
  auto* partials = reinterpret_cast<Partial<Word>*>(slots.partials);
  std::uint32_t* counters = slots.counters;
#pragma unroll 1
  for (unsigned own = blockIdx.x, count = gridDim.x; count > 1; own /= warp_threads) {
    const unsigned first = own - own % warp_threads;
    const unsigned members = min(count - first, warp_threads);
    bool is_last = false;
    if (lane == 0) {
      partials[own] = total;
      is_last = count_arrival(counters + own / warp_threads, members - 1) == members - 1;
    }
    __syncwarp();
    if (__ballot_sync(~0U, is_last) == 0) return false;
    total = lane < members ? partials[first + lane] : Partial<Word>::empty(combine);
    merge_warp<warp_threads>(total, combine);
    partials += count;
    count = (count + warp_threads - 1) / warp_threads;
    counters += count;
  }
  return true;
}

/// Keeps a thread's partial of each reduction in shared memory, since registers cannot be indexed by a
/// variable.
template <unsigned Capacity>
class ThreadPartials {
 public:
  __device__ Partial<std::int64_t> get(unsigned i) const {
    const Memory& all = memory()[i];
    const unsigned own = threadIdx.x;
    return {all.window[own], all.specials[own], {all.words[0][own], all.words[1][own], all.words[2][own]}};
  }
  __device__ void set(unsigned i, const Partial<std::int64_t>& partial) {
    Memory& all = memory()[i];
    all.window[threadIdx.x] = partial.window;
    all.specials[threadIdx.x] = partial.specials;
    for (unsigned word = 0; word < 3; ++word) all.words[word][threadIdx.x] = partial.words[word];
  }

 private:
  struct Memory {
    std::int64_t words[3][block_threads];
    std::uint32_t window[block_threads];
    std::uint32_t specials[block_threads];
  };

  __device__ static Memory* memory() {
    __shared__ Memory of_reductions[Capacity];
    return of_reductions;
  }
};

/// A single partial stays in registers.
template <>
class ThreadPartials<1> {
 public:
  __device__ Partial<std::int64_t> get(unsigned /*i*/) const { return partial_; }
  __device__ void set(unsigned /*i*/, const Partial<std::int64_t>& partial) { partial_ = partial; }

 private:
  Partial<std::int64_t> partial_ = {};
};

/// Merges the threads' partials of all `count` reductions in words of that type, and writes the results.
template <class Word, unsigned Capacity>
__device__ void merge_grid(const FieldPass& pass, const ThreadPartials<Capacity>& partials, unsigned count) {
  __shared__ Partial<Word> of_warps[Capacity][pass_warps];
  const unsigned warp = threadIdx.x / warp_threads;
  const unsigned lane = threadIdx.x % warp_threads;
#pragma unroll 1
  for (unsigned i = 0; i < count; ++i) {
    Partial<Word> total = partials.get(i).template as<Word>();
    merge_warp<warp_threads>(total, pass.reductions[i].combine);
    if (lane == 0) of_warps[i][warp] = total;
  }
  __syncthreads();
  if (warp >= count) return;
  const unsigned number = Capacity == 1 ? 0 : warp;
  const Combine combine = pass.reductions[number].combine;
  Partial<Word> total = of_warps[number][lane % pass_warps];
  merge_warp<pass_warps>(total, combine);
  if (!merge_blocks(total, combine, pass.workspace.of(number)) || lane != 0) return;
  write_total(pass, number, {total.template as<Int128>(), combine, pass.scalar});
}

/// Returns the last box from `box` on that does not start after `tile`.
__device__ std::uint32_t box_of_tile(const FieldPass& pass, std::uint32_t box, std::uint64_t tile) {
  for (std::uint32_t end = pass.box_count; end - box > 1;) {
    const std::uint32_t middle = box + (end - box) / 2;
    (pass.boxes[middle].first_tile <= tile ? box : end) = middle;
  }
  return box;
}

/// A `Capacity` of 1 serves one reduction over one box, which is read from the arguments.
/// Only the first `busy_warps` of a block take tiles.
template <class T, unsigned Capacity>
__global__ void __launch_bounds__(block_threads, pass_blocks_per_multiprocessor)
    pass_kernel(const unsigned busy_warps, const GRID_CONSTANT FieldPass pass) {
  const unsigned count = Capacity == 1 ? 1 : pass.count;
  ThreadPartials<Capacity> partials;
  for (unsigned i = 0; i < count; ++i)
    partials.set(i, Partial<std::int64_t>::empty(pass.reductions[i].combine));

  std::uint32_t current = 0;
  const unsigned warp = threadIdx.x / warp_threads;
  const unsigned warps_in_grid = gridDim.x * busy_warps;
  for (std::uint64_t tile = blockIdx.x * busy_warps + warp; warp < busy_warps && tile < pass.tiles;
       tile += warps_in_grid) {
    if (Capacity != 1) current = box_of_tile(pass, current, tile);
    const ReducedBox& box = Capacity == 1 ? pass.first_box : pass.boxes[current];
    const std::uint32_t number =
        static_cast<std::uint32_t>(tile - box.first_tile) * tile_batches + threadIdx.x % warp_threads;
    if (number >= box.batches) continue;
    const Batch<T> batch(pass, box, number);
#pragma unroll 1
    for (unsigned i = 0; i < count; ++i) {
      Partial<std::int64_t> partial = partials.get(i);
      batch.add_to(partial, i);
      partials.set(i, partial);
    }
  }
  // Narrow words merge sooner, which is much of a small pass's time.
  if (pass.tiles <= batches_in_64_bits / tile_batches) return merge_grid<std::int64_t>(pass, partials, count);
  merge_grid<Int128>(pass, partials, count);
}

__global__ void merge_kernel(const GRID_CONSTANT FieldPass pass) {
  if (threadIdx.x < pass.count) merge_messages(pass, threadIdx.x);
}

/// The blocks fill the device once, unless a thread would then add more terms than a partial has room for.
cudaError_t count_blocks(const FieldPass& pass, unsigned& blocks) {
  constexpr std::uint64_t most_tiles_per_block = std::uint64_t{batches_in_64_bits} * pass_warps;
  int device = 0;
  int multiprocessors = 0;
  cudaError_t status = cudaGetDevice(&device);
  if (status == cudaSuccess)
    status = cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  const std::uint64_t wanted =
      std::max<std::uint64_t>(pass_blocks_per_multiprocessor * static_cast<std::uint64_t>(multiprocessors),
                              1 + pass.tiles / most_tiles_per_block);
  blocks = static_cast<unsigned>(std::min<std::uint64_t>(wanted, pass.workspace.blocks));
  return status;
}

}  // namespace

cudaError_t launch_pass(const FieldPass& pass, cudaStream_t stream) {
  if (pass.task == FieldPass::Task::Merge) return launch(merge_kernel, 1, stream, pass);
  unsigned blocks = 0;
  if (const cudaError_t status = count_blocks(pass, blocks); status != cudaSuccess) return status;
  const auto warps =
      static_cast<unsigned>(std::min<std::uint64_t>((pass.tiles + blocks - 1) / blocks, pass_warps));
  const bool is_single = pass.count == 1 && pass.box_count == 1;
  if (is_single && pass.scalar == Scalar::Float64)
    return launch(pass_kernel<double, 1>, blocks, stream, warps, pass);
  if (is_single && pass.scalar == Scalar::Float32)
    return launch(pass_kernel<float, 1>, blocks, stream, warps, pass);
  return with_batch_type(pass.scalar, [&]<class T>(T /*zero*/) {
    return launch(pass_kernel<T, max_reductions_per_pass>, blocks, stream, warps, pass);
  });
}

cudaError_t load_pass_kernels() {
  return load(pass_kernel<double, 1>, pass_kernel<float, 1>, pass_kernel<double, max_reductions_per_pass>,
              pass_kernel<float, max_reductions_per_pass>, pass_kernel<std::int64_t, max_reductions_per_pass>,
              merge_kernel);
}

}  // namespace twinmem::detail::cuda
