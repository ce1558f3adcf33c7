// These kernels copy the large boxes of a redistribution, whose time depends on bandwidth and not on latency.
#include <algorithm>
#include <cstdint>

#include "cuda/box_copy.hpp"

namespace twinmem::detail::cuda {
namespace {

/// This many blocks have enough words in flight to keep PCIe or NVLink-C2C busy.
constexpr unsigned blocks_for_link = 64;

/// A warp copies a *segment* of this many words of a long row at a time.
constexpr unsigned segment_words = words_in_flight * warp_threads;

/// Copies a box with long rows, which takes two divisions for each segment and not for each word.
template <class Word>
__device__ void copy_segments(const BoxCopy& box, char* to, const char* from) {
  const auto row_words = static_cast<std::uint32_t>(box.shape.row_bytes / sizeof(Word));
  const auto rows = static_cast<std::uint32_t>(box.shape.rows);
  const std::uint32_t row_segments = (row_words + segment_words - 1) / segment_words;
  const std::uint32_t segments = row_segments * rows * static_cast<std::uint32_t>(box.shape.planes);
  const Team team = blocks_along_x();
  for (std::uint32_t segment = team.member / warp_threads; segment < segments;
       segment += team.size / warp_threads) {
    const std::uint32_t line = segment / row_segments;
    const std::uint32_t plane = line / rows;
    const std::uint32_t row = line - plane * rows;
    const std::uint32_t first = (segment - line * row_segments) * segment_words + threadIdx.x % warp_threads;
    const auto* const source =
        reinterpret_cast<const Word*>(from + plane * box.from.plane_stride + row * box.from.row_stride) +
        first;
    auto* const target =
        reinterpret_cast<Word*>(to + plane * box.to.plane_stride + row * box.to.row_stride) + first;
    Word read[words_in_flight];
#pragma unroll
    for (unsigned k = 0; k < words_in_flight; ++k) {
      if (first + k * warp_threads < row_words) read[k] = source[std::size_t{k} * warp_threads];
    }
#pragma unroll
    for (unsigned k = 0; k < words_in_flight; ++k) {
      if (first + k * warp_threads < row_words) target[std::size_t{k} * warp_threads] = read[k];
    }
  }
}

__global__ void __launch_bounds__(block_threads, resident_blocks)
    large_boxes_kernel(const BoxTable boxes, const GRID_CONSTANT Bases<max_bases> bases) {
  const BoxCopy* __restrict__ const table = boxes.rotation.of(boxes.boxes);
  for (std::size_t i = blockIdx.y; i < boxes.count; i += gridDim.y) {
    const BoxCopy& box = table[i];
    char* const to = static_cast<char*>(bases.address[box.to.base]) + box.to.offset;
    const char* const from = static_cast<const char*>(bases.address[box.from.base]) + box.from.offset;
    with_word(alignment_bits(box, to, from), [&](auto word) {
      using Word = decltype(word);
      if (box.shape.row_bytes >= sizeof(Word) * segment_words / 2) return copy_segments<Word>(box, to, from);
      copy_words<2, Word, std::uint32_t>(box, to, from, blocks_along_x());
    });
  }
}

/// A tile has this many of a box's rows, and as many of its planes.
template <class Word>
constexpr unsigned tile_edge = sizeof(Word) <= 8 ? 64 : 32;

/// Moves one tile through shared memory. Consecutive threads read along the planes, and write along the rows.
template <class Word>
__device__ void transpose_tile(const BoxCopy& box, char* to, const char* from, unsigned rows,
                               unsigned planes) {
  constexpr unsigned edge = tile_edge<Word>;
  __shared__ Word tile[edge][edge + 1];  // The padding puts a column's words in different banks.
#pragma unroll
  for (unsigned i = 0; i < edge * edge; i += block_threads) {
    const unsigned row = (i + threadIdx.x) / edge;
    const unsigned plane = threadIdx.x % edge;
    if (row < rows && plane < planes)
      tile[row][plane] = reinterpret_cast<const Word*>(from + row * box.from.row_stride)[plane];
  }
  __syncthreads();
#pragma unroll
  for (unsigned i = 0; i < edge * edge; i += block_threads) {
    const unsigned plane = (i + threadIdx.x) / edge;
    const unsigned row = threadIdx.x % edge;
    if (row < rows && plane < planes)
      reinterpret_cast<Word*>(to + plane * box.to.plane_stride)[row] = tile[row][plane];
  }
  __syncthreads();
}

/// Every box of the table has rows of one `Word`.
template <class Word>
__global__ void __launch_bounds__(block_threads, resident_blocks)
    transposes_kernel(const BoxTable boxes, const GRID_CONSTANT Bases<max_bases> bases) {
  const BoxCopy* __restrict__ const table = boxes.rotation.of(boxes.boxes);
  for (std::size_t i = blockIdx.y; i < boxes.count; i += gridDim.y) {
    const BoxCopy box = table[i];
    char* const to = static_cast<char*>(bases.address[box.to.base]) + box.to.offset;
    const char* const from = static_cast<const char*>(bases.address[box.from.base]) + box.from.offset;
    const std::size_t across = (box.shape.planes + tile_edge<Word> - 1) / tile_edge<Word>;
    for (std::size_t tile = blockIdx.x; tile / across * tile_edge<Word> < box.shape.rows; tile += gridDim.x) {
      const std::size_t row = tile / across * tile_edge<Word>;
      const std::size_t plane = tile % across * tile_edge<Word>;
      transpose_tile<Word>(
          box, to + plane * box.to.plane_stride + row * sizeof(Word),
          from + row * box.from.row_stride + plane * sizeof(Word),
          static_cast<unsigned>(min(box.shape.rows - row, std::size_t{tile_edge<Word>})),
          static_cast<unsigned>(min(box.shape.planes - plane, std::size_t{tile_edge<Word>})));
    }
  }
}

/// Returns a grid in which each block gets about `block_bytes` of the largest box.
dim3 large_grid(const BoxTable& table, std::size_t block_bytes) {
  constexpr std::size_t most_blocks = 65535;
  const std::size_t blocks = table.crosses_link ? blocks_for_link : most_blocks;
  // Blocks beyond the end of a small box cost time too, so unequal boxes get the blocks that a box of twice
  // the mean size needs.
  const std::size_t bytes =
      std::clamp(2 * table.bytes / table.count, table.largest_bytes / 64, table.largest_bytes);
  const std::size_t along_x = std::clamp<std::size_t>((bytes + block_bytes - 1) / block_bytes, 1, blocks);
  return {static_cast<unsigned>(along_x), static_cast<unsigned>(std::min(table.count, blocks / along_x))};
}

/// Returns true if every word of the table's boxes is aligned to its size.
bool has_aligned_words(const BoxTable& table, std::span<void* const> bases) {
  return std::all_of(table.on_host, table.on_host + table.count, [&](const BoxCopy& box) {
    const auto first = [&](const Place& place) {
      return reinterpret_cast<std::uintptr_t>(bases[place.base]) + place.offset;
    };
    return (first(box.to) | first(box.from) | box.to.plane_stride | box.from.row_stride) %
               box.shape.row_bytes ==
           0;
  });
}

template <class Word>
cudaError_t launch_transposes(const BoxTable& table, std::span<void* const> bases, cudaStream_t stream) {
  return launch(transposes_kernel<Word>, large_grid(table, sizeof(Word) * tile_edge<Word> * tile_edge<Word>),
                stream, table, as_argument<max_bases>(bases));
}

}  // namespace

cudaError_t launch_large_boxes(const BoxTable& table, std::span<void* const> bases, cudaStream_t stream) {
  if (table.kernel == BoxKernel::Transposes && has_aligned_words(table, bases)) {
    const std::size_t word_bytes = table.on_host->shape.row_bytes;
    if (word_bytes == sizeof(std::uint32_t)) return launch_transposes<std::uint32_t>(table, bases, stream);
    if (word_bytes == sizeof(uint2)) return launch_transposes<uint2>(table, bases, stream);
    return launch_transposes<uint4>(table, bases, stream);
  }
  return launch(large_boxes_kernel, large_grid(table, sizeof(uint4) * words_in_flight * block_threads),
                stream, table, as_argument<max_bases>(bases));
}

cudaError_t load_large_box_kernels() {
  return load(large_boxes_kernel, transposes_kernel<std::uint32_t>, transposes_kernel<uint2>,
              transposes_kernel<uint4>);
}

}  // namespace twinmem::detail::cuda
