// These kernels copy the large boxes of a redistribution, whose time depends on bandwidth and not on latency.
#include <algorithm>
#include <cstdint>

#include "cuda/box_copy.hpp"

namespace twinmem::detail::cuda {
namespace {

/// This many blocks have enough words in flight to keep PCIe or NVLink-C2C busy.
constexpr unsigned blocks_for_link = 64;

__global__ void large_boxes_kernel(const BoxTable boxes, const GRID_CONSTANT Bases<max_bases> bases) {
  const BoxCopy* __restrict__ const table = boxes.rotation.of(boxes.boxes);
  for (std::size_t i = blockIdx.y; i < boxes.count; i += gridDim.y) {
    const BoxCopy box = table[i];
    copy_box<words_in_flight>(box, bases.address[box.to.base], bases.address[box.from.base],
                              blocks_along_x());
  }
}

/// A tile has this many of a box's rows and planes.
template <class Word>
constexpr unsigned tile_rows = sizeof(Word) <= 4 ? 64 : 32;
template <class Word>
constexpr unsigned tile_planes = sizeof(Word) <= 8 ? 64 : 32;

/// Moves one tile through shared memory. Consecutive threads read along the planes, and write along the rows.
template <class Word>
__device__ void transpose_tile(const BoxCopy& box, char* to, const char* from, unsigned rows,
                               unsigned planes) {
  constexpr unsigned height = tile_rows<Word>;
  constexpr unsigned width = tile_planes<Word>;
  __shared__ Word tile[height][width + 1];  // The padding puts a column's words in different banks.
#pragma unroll
  for (unsigned i = 0; i < height * width; i += block_threads) {
    const unsigned row = (i + threadIdx.x) / width;
    const unsigned plane = threadIdx.x % width;
    if (row < rows && plane < planes)
      tile[row][plane] = reinterpret_cast<const Word*>(from + row * box.from.row_stride)[plane];
  }
  __syncthreads();
#pragma unroll
  for (unsigned i = 0; i < height * width; i += block_threads) {
    const unsigned plane = (i + threadIdx.x) / height;
    const unsigned row = threadIdx.x % height;
    if (row < rows && plane < planes)
      reinterpret_cast<Word*>(to + plane * box.to.plane_stride)[row] = tile[row][plane];
  }
  __syncthreads();
}

/// Every box of the table has rows of one `Word`.
template <class Word>
__global__ void transposes_kernel(const BoxTable boxes, const GRID_CONSTANT Bases<max_bases> bases) {
  const BoxCopy* __restrict__ const table = boxes.rotation.of(boxes.boxes);
  for (std::size_t i = blockIdx.y; i < boxes.count; i += gridDim.y) {
    const BoxCopy box = table[i];
    char* const to = static_cast<char*>(bases.address[box.to.base]) + box.to.offset;
    const char* const from = static_cast<const char*>(bases.address[box.from.base]) + box.from.offset;
    const std::size_t across = (box.shape.planes + tile_planes<Word> - 1) / tile_planes<Word>;
    for (std::size_t tile = blockIdx.x; tile / across * tile_rows<Word> < box.shape.rows; tile += gridDim.x) {
      const std::size_t row = tile / across * tile_rows<Word>;
      const std::size_t plane = tile % across * tile_planes<Word>;
      transpose_tile<Word>(
          box, to + plane * box.to.plane_stride + row * sizeof(Word),
          from + row * box.from.row_stride + plane * sizeof(Word),
          static_cast<unsigned>(min(box.shape.rows - row, std::size_t{tile_rows<Word>})),
          static_cast<unsigned>(min(box.shape.planes - plane, std::size_t{tile_planes<Word>})));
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
  return launch(transposes_kernel<Word>,
                large_grid(table, sizeof(Word) * tile_rows<Word> * tile_planes<Word>), stream, table,
                as_argument<max_bases>(bases));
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
