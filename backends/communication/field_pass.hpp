// A `FieldPass` computes several reductions over the same boxes of fields in one launch. The types are plain
// data, because kernels read them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include <twinmem/export.hpp>

#include "communication/box_table.hpp"
#include "communication/partial.hpp"

namespace twinmem::detail {

inline constexpr unsigned max_reductions_per_pass = 4;
/// A thread reads one index of this many consecutive rows at once, which is a *batch*. A warp's batches are a
/// *tile*.
inline constexpr unsigned batch_rows = 8;
inline constexpr unsigned tile_batches = 32;
/// The 64-bit words of a `Partial` have room for this many batches, since an integer gives two terms.
inline constexpr std::uint32_t batches_in_64_bits = (1U << 22U) / batch_rows;

/// Divides numbers below 2^31 by a constant, with one multiplication.
struct Divisor {
  std::uint32_t divisor;
  std::uint32_t factor;
  std::uint32_t shift;

  static Divisor of(std::uint32_t divisor) {
    const auto shift = 31 + static_cast<std::uint32_t>(std::bit_width(divisor - 1));
    return {divisor, static_cast<std::uint32_t>(((std::uint64_t{1} << shift) + divisor - 1) / divisor),
            shift};
  }
  TWINMEM_PORTABLE std::uint32_t quotient(std::uint32_t number) const {
    return static_cast<std::uint32_t>(std::uint64_t{number} * factor >> shift);
  }
};

/// Gives a number that grows by a constant step along each of a box's rows, from row to row, and from plane
/// to plane. The sums wrap around.
struct BoxSteps {
  std::uint64_t steps[3];

  TWINMEM_PORTABLE std::uint64_t at(std::uint32_t column, std::uint32_t row, std::uint32_t plane) const {
    return (column * steps[0]) + (row * steps[1]) + (plane * steps[2]);
  }
};

/// Describes numbers on three axes, which every reduction of a pass reads from its own fields.
struct ReducedBox {
  /// A box with this many values has fewer than 2^31 batches.
  static constexpr std::size_t max_values = std::size_t{1} << 30U;

  std::uint64_t first_tile;  ///< This counts the tiles of the boxes before this one.
  std::uint32_t batches;
  std::uint32_t rows;  ///< This counts the whole rows of a plane.
  std::uint32_t tail;  ///< After those, a plane has one more row of this many values.
  Divisor columns;     ///< This counts the values of a row.
  Divisor row_groups;  ///< This counts the batches that one column of one plane takes.
  BoxSteps bytes[2];   ///< These locate a value in each reduction's first field, and in its second field.
  std::size_t offsets[max_reductions_per_pass][2];  ///< They count from the bases of the reductions' fields.
  /// A minimum breaks ties by a value's *position*, which is its linear index in the whole domain, and then
  /// by its component.
  std::uint64_t first_position;
  std::uint64_t first_component;
  BoxSteps position;
  BoxSteps component;
};

/// Describes one reduction of a pass.
struct PassReduction {
  Combine combine;
  bool is_product;
  bool finds_place;
  std::uint32_t number;  ///< This is the index of its partial in a message.
  const std::byte* bases[2];
  PartialResult* partial;
  double* result;       ///< `result` and `place` are null if this launch does not write them.
  std::int64_t* place;  ///< This is the index on three axes, and then the component.
};

/// A kernel's blocks of threads merge their partials through this memory, in groups of 32.
struct PassWorkspace {
  static constexpr std::uint32_t group_blocks = 32;

  /// Holds the memory of one reduction.
  struct Slots {
    /// Each counter counts a group's finished blocks, and is zero before and after a launch.
    std::uint32_t* counters;
    std::byte* partials;  ///< It has room for a partial of each block, and then of each group.
  };

  /// Returns the most blocks that a pass over that many tiles can use. A small pass is fastest as one whole
  /// group.
  static constexpr std::uint32_t blocks_for(std::uint64_t tiles) {
    const std::uint64_t least = std::clamp<std::uint64_t>(tiles / 4, 1, group_blocks);
    return static_cast<std::uint32_t>(
        std::clamp<std::uint64_t>(tiles / 8, least, std::uint64_t{group_blocks} * group_blocks));
  }
  TWINMEM_PORTABLE std::size_t bytes_for(std::size_t reductions) const {
    return reductions * (counter_bytes + ((blocks + group_blocks) * sizeof(Partial<Int128>)));
  }
  TWINMEM_PORTABLE Slots of(std::size_t reduction) const {
    std::byte* const first = memory + bytes_for(reduction);
    return {reinterpret_cast<std::uint32_t*>(first), first + counter_bytes};
  }

  static constexpr std::size_t counter_bytes = 256;

  std::byte* memory;
  std::uint32_t blocks;  ///< The memory has room for this many blocks.
};

/// Lists the messages to which a launch writes its partials, or from which it merges those of other ranks.
struct PassMessages {
  /// A stage of an allreduce sends to at most two ranks in each of seven other groups.
  static constexpr std::size_t most = 14;

  struct Message {
    std::byte* first_buffer;
    std::size_t buffer_stride;  ///< Unless this is 0, the message has three buffers that lie this far apart.
  };

  TWINMEM_PORTABLE PartialResult* partials_in(std::uint32_t message) const {
    // A round is counted after its messages have been written.
    const std::uint64_t round =
        rounds == nullptr ? 0 : *rounds + (are_outgoing ? 0 : BufferRotation::buffers - 1);
    const auto& [first_buffer, buffer_stride] = of_peers[message];
    return reinterpret_cast<PartialResult*>(first_buffer + (round % BufferRotation::buffers * buffer_stride));
  }

  bool are_outgoing = false;
  std::uint32_t count = 0;
  const std::uint64_t* rounds = nullptr;
  Message of_peers[most] = {};
};

struct FieldPass {
  static constexpr std::uint64_t max_entries = std::uint64_t{1} << 31U;

  /// Says where the launch gets the partials that it then stores, sends, or turns into results.
  enum class Task : std::uint8_t {
    Reduce,  ///< The launch reduces the boxes.
    Merge    ///< The launch merges each stored `partial` with those of any incoming messages.
  };

  // Each cache line of a kernel's arguments costs a miss, so those that every pass reads lie together.
  Task task = Task::Reduce;
  Scalar scalar = Scalar::Float64;
  bool keeps_partials = true;  ///< The launch stores each `partial`.
  std::uint32_t count = 0;
  std::uint64_t tiles = 0;
  /// Unless this is null, it has a bit for each entry of a list, and only the entries whose bit is set count.
  /// The entry of a value is its position modulo `max_entries`.
  const std::uint32_t* counted_entries = nullptr;
  PassWorkspace workspace = {};
  ReducedBox first_box = {};  ///< A kernel reads this copy sooner than the table.
  PassReduction reductions[max_reductions_per_pass] = {};
  PassMessages messages = {};
  const ReducedBox* boxes = nullptr;
  std::uint32_t box_count = 0;
  const std::int64_t* ids = nullptr;  ///< Unless this is null, it replaces each position by a global id.
  /// A position is `x + position_extents[0] * (y + position_extents[1] * z)`. Extents of 0 mark a global id.
  std::int64_t position_extents[2] = {};
};

TWINMEM_EXPORT void run_pass_on_host(const FieldPass& pass);

}  // namespace twinmem::detail
