// The kernels that copy boxes share these functions. Only nvcc compiles this header.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "communication/box_table.hpp"
#include "cuda/launch.hpp"

namespace twinmem::detail::cuda {

/// A thread that has several words to move keeps this many loads in flight.
inline constexpr unsigned words_in_flight = 4;
/// 64-bit indices leave no registers for more than one load in flight.
template <class Index, unsigned Wanted>
constexpr unsigned depth_with = sizeof(Index) == 4 ? Wanted : 1;
/// Asking for this many resident blocks limits the kernels that read tables to 64 registers.
inline constexpr unsigned resident_blocks = 4;

__device__ inline std::size_t bytes_of(const BoxCopy& box) {
  return box.shape.row_bytes * box.shape.rows * box.shape.planes;
}

/// Calls `work` with a value of a type that counts the box's words. Dividing in 32 bits is several times
/// faster.
template <class Work>
__device__ void with_index(const BoxCopy& box, const Work& work) {
  if (bytes_of(box) < (std::size_t{1} << 31U)) {
    work(std::uint32_t{});
  } else {
    work(std::uint64_t{});
  }
}

__device__ inline std::uintptr_t bits_of(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}

__device__ inline Team blocks_along_x() {
  return {blockIdx.x * block_threads + threadIdx.x, gridDim.x * block_threads};
}

/// A word suits the box if its size divides the result.
__device__ inline std::uintptr_t alignment_bits(const BoxCopy& box, const char* to, const char* from) {
  return bits_of(to) | bits_of(from) | box.shape.row_bytes | box.to.row_stride | box.to.plane_stride |
         box.from.row_stride | box.from.plane_stride;
}

/// Each thread reads `Depth` words before it writes one, so that their latencies overlap.
template <unsigned Depth, class Word, class Index>
__device__ void copy_words(const BoxCopy& box, char* to, const char* from, Team team) {
  const auto row_words = static_cast<Index>(box.shape.row_bytes / sizeof(Word));
  const auto rows = static_cast<Index>(box.shape.rows);
  const Index words = row_words * rows * static_cast<Index>(box.shape.planes);
  for (Index first = team.member; first < words; first += Depth * team.size) {
    Word read[Depth];
    char* target[Depth];
#pragma unroll
    for (unsigned k = 0; k < Depth; ++k) {
      const Index i = first + k * team.size;
      if (i >= words) continue;
      const Index line = i / row_words;
      const Index plane = line / rows;
      const Index row = line - plane * rows;
      const std::size_t byte = (i - line * row_words) * sizeof(Word);
      const std::size_t to_row = box.to.row_list == nullptr ? row : box.to.row_list[row];
      const std::size_t from_row = box.from.row_list == nullptr ? row : box.from.row_list[row];
      target[k] = to + plane * box.to.plane_stride + to_row * box.to.row_stride + byte;
      read[k] = *reinterpret_cast<const Word*>(from + plane * box.from.plane_stride +
                                               from_row * box.from.row_stride + byte);
    }
#pragma unroll
    for (unsigned k = 0; k < Depth; ++k) {
      if (first + k * team.size < words) *reinterpret_cast<Word*>(target[k]) = read[k];
    }
  }
}

template <unsigned Depth = 1>
__device__ void copy_box(const BoxCopy& box, void* to_base, const void* from_base, Team team) {
  if (team.member >= bytes_of(box)) return;
  char* const to = static_cast<char*>(to_base) + box.to.offset;
  const char* const from = static_cast<const char*>(from_base) + box.from.offset;
  with_word(alignment_bits(box, to, from), [&](auto word) {
    with_index(box, [&](auto index) {
      copy_words<depth_with<decltype(index), Depth>, decltype(word), decltype(index)>(box, to, from, team);
    });
  });
}

template <std::size_t Capacity>
struct Bases {
  void* address[Capacity];
};

template <std::size_t Capacity>
Bases<Capacity> as_argument(std::span<void* const> bases) {
  Bases<Capacity> argument = {};
  std::copy(bases.begin(), bases.end(), argument.address);
  return argument;
}

/// Launches a table whose kernel is `LargeBoxes` or `Transposes`.
cudaError_t launch_large_boxes(const BoxTable& table, std::span<void* const> bases, cudaStream_t stream);

}  // namespace twinmem::detail::cuda
