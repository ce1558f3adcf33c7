#include "cuda/kernels.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include <twinmem/typed.hpp>

#include "cuda/box_copy.hpp"

namespace twinmem::detail::cuda {
namespace {

// A launch's cost grows with the size of its arguments, so three kernels also come in a small form.
constexpr std::size_t few_copies = 16;
constexpr std::size_t few_bases = 48;
constexpr std::size_t few_boxes = 12;
constexpr std::size_t fewest_boxes = 6;

__global__ void box_kernel(const BoxCopy box, void* to, const void* from) {
  copy_box(box, to, from, blocks_along_x());
}

/// Every thread of the grid calls this last. The last block to finish writes the flag, and its increment
/// wraps the counter around to zero. Fences are cumulative, so only that block needs a system-wide fence.
__device__ void complete(const CompletionFlag& completion) {
  if (!completion) return;
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence();
  const unsigned last = gridDim.x * gridDim.y - 1;
  if (atomicInc(completion.counter, last) != last) return;
  __threadfence_system();
  completion.write();
}

template <unsigned Depth>
__device__ void run_box(const BoxCopy* given, void* const* bases, Team team) {
  BoxCopy box = *given;
  if (box.coalesced.words[0] != 0) {
    const Assignment own = assignment(box.coalesced, team);
    if (!own.has_work) return;
    box = given[own.distance];
    team = own.team;
  }
  void* const to = bases[box.to.base];
  void* const from = bases[box.from.base];
  if (box.combine == Combine::Replace) {
    copy_box<Depth>(box, to, from, team);
  } else {
    with_index(box, [&](auto index) {
      combine_share<decltype(index), depth_with<decltype(index), words_in_flight>>(box, to, from, team.member,
                                                                                   team.size);
    });
  }
}

template <std::size_t Capacity>
__global__ void __launch_bounds__(block_threads, resident_blocks)
    boxes_kernel(const BoxTable boxes, const GRID_CONSTANT Bases<Capacity> bases) {
  const BoxCopy* __restrict__ const table = boxes.rotation.of(boxes.boxes);
  const auto count = static_cast<unsigned>(boxes.count);
  for (unsigned i = blockIdx.y; i < count; i += gridDim.y)
    run_box<1>(table + i, bases.address, blocks_along_x());
  complete(boxes.completion);
}

__global__ void __launch_bounds__(block_threads, resident_blocks)
    small_boxes_kernel(const BoxTable boxes, const GRID_CONSTANT Bases<max_bases> bases, unsigned team_bits) {
  const std::size_t i = thread_along_x() >> team_bits;
  const unsigned size = 1U << team_bits;
  if (i < boxes.count)
    run_box<words_in_flight>(boxes.rotation.of(boxes.boxes) + i, bases.address,
                             {threadIdx.x & (size - 1), size});
}

/// A plain copy whose addresses and word size the host has worked out. It takes 64 bytes of a kernel's
/// arguments, where a `BoxCopy` takes 136.
struct CompactBox {
  struct End {
    char* first;
    const std::uint32_t* row_list;
    std::int32_t row_stride;
    std::int32_t plane_stride;

    __device__ char* row_at(std::uint32_t plane, std::uint32_t row) const {
      return first + std::int64_t{plane} * plane_stride +
             std::int64_t{row_list == nullptr ? row : row_list[row]} * row_stride;
    }
  };

  End to;
  End from;
  std::uint32_t word_bytes;
  std::uint32_t row_words;
  std::uint32_t rows;
  std::uint32_t words;
};

template <std::size_t Capacity>
struct FewBoxes {
  CompletionFlag completion;
  CompactBox box[Capacity];
};

template <std::size_t Capacity>
__global__ void few_boxes_kernel(const GRID_CONSTANT FewBoxes<Capacity> few) {
  const CompactBox box = few.box[blockIdx.y];
  const Team team = blocks_along_x();
#pragma unroll 1
  for (std::uint32_t i = team.member; i < box.words; i += team.size) {
    const std::uint32_t line = i / box.row_words;
    const std::uint32_t plane = line / box.rows;
    const std::uint32_t row = line - plane * box.rows;
    const std::uint32_t byte = (i - line * box.row_words) * box.word_bytes;
    char* const to = box.to.row_at(plane, row) + byte;
    const char* const from = box.from.row_at(plane, row) + byte;
    with_word(box.word_bytes, [&](auto word) {
      using Word = decltype(word);
      *reinterpret_cast<Word*>(to) = *reinterpret_cast<const Word*>(from);
    });
  }
  complete(few.completion);
}

__global__ void reduction_kernel(const RowReduction reduction, const GRID_CONSTANT Bases<max_bases> bases) {
  reduce_share(reduction, bases.address, thread_along_x(), threads_along_x());
}

template <std::size_t Capacity>
struct CopyList {
  void* to[Capacity];
  const void* from[Capacity];
  std::uint32_t bytes[Capacity];
};

template <std::size_t Capacity>
__global__ void copies_kernel(const GRID_CONSTANT CopyList<Capacity> list) {
  auto* const to = static_cast<char*>(list.to[blockIdx.y]);
  const auto* const from = static_cast<const char*>(list.from[blockIdx.y]);
  const std::uint32_t bytes = list.bytes[blockIdx.y];
  const std::uint32_t thread = blockIdx.x * block_threads + threadIdx.x;
  // Only the distance between source and destination limits the word size. Unaligned ends go byte by byte.
  with_word(bits_of(to) ^ bits_of(from), [&](auto word) {
    using Word = decltype(word);
    constexpr auto size = static_cast<std::uint32_t>(sizeof(Word));
    const std::uint32_t head = min(bytes, static_cast<std::uint32_t>(0 - bits_of(to)) % size);
    const std::uint32_t words = (bytes - head) / size;
    for (std::uint32_t i = thread; i < words; i += gridDim.x * block_threads) {
      reinterpret_cast<Word*>(to + head)[i] = reinterpret_cast<const Word*>(from + head)[i];
    }
    if (thread < bytes - words * size) {
      const std::uint32_t byte = thread < head ? thread : thread + words * size;
      to[byte] = from[byte];
    }
  });
}

struct alignas(16) Pattern {
  char bytes[max_fill_bytes];
};

__global__ void fill_kernel(void* to, std::size_t bytes, unsigned period,
                            const GRID_CONSTANT Pattern pattern) {
  with_word(bits_of(to) | bytes | period, [&](auto word) {
    using Word = decltype(word);
    const unsigned period_words = period / sizeof(Word);
    const unsigned step = gridDim.x * block_threads;
    const unsigned first = blockIdx.x * block_threads + threadIdx.x;
    unsigned phase = first % period_words;
    for (std::size_t i = first; i < bytes / sizeof(Word); i += step, phase = (phase + step) % period_words) {
      static_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(pattern.bytes)[phase];
    }
  });
}

__global__ void command_kernel(ArenaCommand command) {
  if (threadIdx.x == 0) command.run();
}

/// Does the work of `RoundSignal::run`, with a thread for each peer.
__global__ void signal_kernel(const RoundSignal signal) {
  __shared__ bool aborted;
  const std::uint64_t round = *signal.rounds;
  if (threadIdx.x == 0) aborted = read_flag(*signal.aborted) != 0;
  for (std::size_t peer = threadIdx.x; peer < signal.peer_count; peer += block_threads) {
    signal.prepare(peer, round);
    __threadfence_system();
  }
  __syncthreads();
  if (aborted) return;
  if (threadIdx.x == 0) *signal.rounds = round + 1;
  for (std::size_t peer = threadIdx.x; peer < signal.peer_count; peer += block_threads)
    signal.notify(peer, round);
  if (threadIdx.x == 0) write_flag(*signal.begun, round + 1);
}

dim3 grid_for(const BoxTable& table) {
  // The blocks must fill the device, but be so few that those beyond a small box's end cost little.
  const auto most = static_cast<unsigned>(std::max<std::size_t>(16, 2048 / table.count));
  return {blocks_for(table.largest_bytes, 8, most),
          static_cast<unsigned>(std::min<std::size_t>(table.count, 65535))};
}

template <std::size_t Capacity>
cudaError_t launch_table(const BoxTable& table, std::span<void* const> bases, cudaStream_t stream) {
  return launch(boxes_kernel<Capacity>, grid_for(table), stream, table, as_argument<Capacity>(bases));
}

/// Each box gets the threads that move one of the mean size in a single pass.
cudaError_t launch_small_boxes(const BoxTable& table, std::span<void* const> bases, cudaStream_t stream) {
  const std::size_t bytes_per_team_member = table.count * words_in_flight * sizeof(uint4);
  const std::size_t wanted = (table.bytes + bytes_per_team_member - 1) / bytes_per_team_member;
  const std::size_t team =
      std::bit_ceil(std::clamp<std::size_t>(wanted, CoalescedRows::most_words, block_threads));
  return launch(small_boxes_kernel, blocks_for(table.count * team, 1, INT32_MAX), stream, table,
                as_argument<max_bases>(bases), static_cast<unsigned>(std::countr_zero(team)));
}

bool can_be_compact(const BoxCopy& box) {
  const auto fits = [](std::size_t size) {
    return std::in_range<std::int32_t>(static_cast<std::ptrdiff_t>(size));
  };
  return box.combine == Combine::Replace && fits(box.shape.bytes()) && fits(box.to.row_stride) &&
         fits(box.to.plane_stride) && fits(box.from.row_stride) && fits(box.from.plane_stride);
}

CompactBox compacted(const BoxCopy& box, std::span<void* const> bases) {
  std::uintptr_t bits = sizeof(uint4) | box.shape.row_bytes;
  const auto end_at = [&](const Place& place) {
    const std::uintptr_t first = reinterpret_cast<std::uintptr_t>(bases[place.base]) + place.offset;
    bits |= first | place.row_stride | place.plane_stride;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the offset may wrap around
    return CompactBox::End{reinterpret_cast<char*>(first), place.row_list,
                           static_cast<std::int32_t>(place.row_stride),
                           static_cast<std::int32_t>(place.plane_stride)};
  };
  const CompactBox::End to = end_at(box.to);
  const CompactBox::End from = end_at(box.from);
  const int word_bits = std::countr_zero(bits);
  return {to,
          from,
          1U << word_bits,
          static_cast<std::uint32_t>(box.shape.row_bytes >> word_bits),
          static_cast<std::uint32_t>(box.shape.rows),
          static_cast<std::uint32_t>(box.shape.bytes() >> word_bits)};
}

bool fits_arguments(const BoxTable& table) {
  return table.on_host != nullptr && table.count <= few_boxes && table.rotation.count == nullptr &&
         std::all_of(table.on_host, table.on_host + table.count, can_be_compact);
}

template <std::size_t Capacity>
cudaError_t launch_few_boxes(const BoxTable& table, std::span<void* const> bases, cudaStream_t stream) {
  FewBoxes<Capacity> few = {table.completion, {}};
  for (std::size_t i = 0; i < table.count; ++i) few.box[i] = compacted(table.on_host[i], bases);
  return launch(few_boxes_kernel<Capacity>, grid_for(table), stream, few);
}

template <std::size_t Capacity>
cudaError_t launch_list(std::span<const Copy> copies, cudaStream_t stream) {
  CopyList<Capacity> list = {};
  std::size_t largest = 0;
  for (std::size_t i = 0; i < copies.size(); ++i) {
    list.to[i] = copies[i].to;
    list.from[i] = copies[i].from;
    list.bytes[i] = static_cast<std::uint32_t>(copies[i].bytes);
    largest = std::max(largest, copies[i].bytes);
  }
  const dim3 grid(blocks_for(largest, 16, 32), static_cast<unsigned>(copies.size()));
  return launch(copies_kernel<Capacity>, grid, stream, list);
}

}  // namespace

cudaError_t launch_copies(std::span<const Copy> copies, cudaStream_t stream) {
  return copies.size() <= few_copies ? launch_list<few_copies>(copies, stream)
                                     : launch_list<max_copies_per_launch>(copies, stream);
}

cudaError_t launch_box(const BoxCopy& box, void* to, void* from, cudaStream_t stream) {
  return launch(box_kernel, blocks_for(box.shape.bytes(), 16, 1024), stream, box, to, from);
}

cudaError_t launch_boxes(const BoxTable& table, std::span<void* const> bases, cudaStream_t stream) {
  if (table.kernel == BoxKernel::LargeBoxes || table.kernel == BoxKernel::Transposes)
    return launch_large_boxes(table, bases, stream);
  if (fits_arguments(table))
    return table.count <= fewest_boxes ? launch_few_boxes<fewest_boxes>(table, bases, stream)
                                       : launch_few_boxes<few_boxes>(table, bases, stream);
  if (table.kernel == BoxKernel::SmallBoxes) return launch_small_boxes(table, bases, stream);
  return bases.size() <= few_bases ? launch_table<few_bases>(table, bases, stream)
                                   : launch_table<max_bases>(table, bases, stream);
}

cudaError_t launch_reduction(const RowReduction& reduction, std::size_t values, std::span<void* const> bases,
                             cudaStream_t stream) {
  return launch(reduction_kernel, blocks_for(values, 1, 4096), stream, reduction,
                as_argument<max_bases>(bases));
}

cudaError_t launch_command(const ArenaCommand& command, cudaStream_t stream) {
  return launch(command_kernel, 1, stream, command);
}

cudaError_t launch_fill(void* to, std::size_t bytes, std::span<const std::byte> pattern,
                        cudaStream_t stream) {
  // Repeating a short pattern lets the kernel store wide words.
  Pattern repeated = {};
  std::size_t period = 0;
  do {
    std::memcpy(repeated.bytes + period, pattern.data(), pattern.size());
    period += pattern.size();
  } while (period % 16 != 0 && period + pattern.size() <= max_fill_bytes);
  return launch(fill_kernel, blocks_for(bytes, 16, 4096), stream, to, bytes, static_cast<unsigned>(period),
                repeated);
}

cudaError_t launch_signal(const RoundSignal& signal, cudaStream_t stream) {
  return launch(signal_kernel, 1, stream, signal);
}

cudaError_t load_kernels() {
  for (const auto load_others :
       {load_large_box_kernels, load_packing_kernels, load_partition_kernels, load_pass_kernels}) {
    if (const cudaError_t status = load_others(); status != cudaSuccess) return status;
  }
  return load(box_kernel, few_boxes_kernel<fewest_boxes>, few_boxes_kernel<few_boxes>,
              boxes_kernel<few_bases>, boxes_kernel<max_bases>, small_boxes_kernel, reduction_kernel,
              copies_kernel<few_copies>, copies_kernel<max_copies_per_launch>, fill_kernel, command_kernel,
              signal_kernel);
}

}  // namespace twinmem::detail::cuda
