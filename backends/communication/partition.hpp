// A partition finds the particles that leave a rank, sorts them by destination, and assigns their slots to
// other particles. The host and the kernels share this code, so that both give the same results.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include <twinmem/export.hpp>

#include "communication/bounds_tree.hpp"

namespace twinmem::detail {

/// A particle that leaves this rank, and its destination.
struct Departure {
  // These are the destinations that are not ranks.
  static constexpr std::int32_t dropped = -1;
  static constexpr std::int32_t not_finite = -2;
  static constexpr std::int32_t in_no_box = -3;

  std::uint32_t index;
  std::int32_t rank;
};

/// The particles' coordinates on one axis.
struct Coordinates {
  std::byte* data = nullptr;
  std::size_t stride = 0;
  bool periodic = false;
  double lower = 0;
  double upper = 0;
  /// Coordinates from `first` to `last` are inside the domain. On a periodic axis, `first` is the least
  /// number of the coordinates' type that is not below `lower`.
  double first = 0;
  double last = 0;

  template <class T>
  TWINMEM_PORTABLE T& at(std::size_t index) const {
    return *reinterpret_cast<T*>(data + (index * stride));
  }

  /// On a periodic axis the result is below `upper` and not below `lower`, even after rounding.
  template <class T>
  TWINMEM_PORTABLE T wrapped(T value) const {
    if (!periodic || (value >= lower && value < upper)) return value;
    const double rest = fmod(value - lower, upper - lower);
    const auto inside = static_cast<T>(lower + (rest < 0 ? rest + (upper - lower) : rest));
    return inside >= lower && inside < upper ? inside : static_cast<T>(first);
  }
};

/// A bucket is the range of `Partition::by_rank` whose entries have the same sort key.
struct Bucket {
  Departure first;
  std::uint32_t size;
  /// If the position of `first` gave it no rank, this is that position, before any wrapping.
  double position[3] = {};
};

/// The arguments of one task on a rank's particles, which runs on the side where the particles are. A
/// particle's destination comes from `ranks` or, if that is null, from its position.
struct Partition {
  enum class Task : std::uint8_t {
    Find,   ///< It fills `found` and, if the capacity allows, `leavers`, `by_rank` and `buckets`.
    Place,  ///< It fills `table` from what was found.
    Wrap    ///< It wraps the positions on periodic axes.
  };

  Task task = Task::Find;
  std::size_t count = 0;  ///< This is the number of particles.
  std::int32_t own_rank = 0;
  std::int32_t rank_count = 1;
  const std::int32_t* ranks = nullptr;

  std::size_t axes = 0;
  bool single_precision = false;
  Coordinates coordinates[3] = {};
  /// The items of both trees are ranks. A position that is in no box of `owners` is looked up in
  /// `owners_of_gaps`, whose boxes also cover the gaps that rounding has left.
  BoundsTree owners = {};
  BoundsTree owners_of_gaps = {};

  std::size_t capacity = 0;        ///< `leavers` and `by_rank` can each hold this many entries.
  Departure* leavers = nullptr;    ///< They are sorted by index.
  Departure* by_rank = nullptr;    ///< They are sorted by `key`, and then by index.
  std::byte* workspace = nullptr;  ///< Only a device needs these `workspace_bytes()` of memory.
  // The host reads only `found`, which counts all particles that leave, and `buckets`.
  std::uint64_t* found = nullptr;
  Bucket* buckets = nullptr;  ///< There is one for each key in use, in any order.

  std::size_t leaving = 0;
  std::size_t arriving = 0;
  /// The table holds the indices of `by_rank`, then the slot of each incoming particle, and then the new slot
  /// of each particle beyond the new count.
  std::uint32_t* table = nullptr;

  static constexpr std::size_t counter_bytes = 65536;
  /// The workspace holds the kernels' counters, the radix sort's second buffer, and a bit for each particle.
  constexpr std::size_t workspace_bytes() const {
    return counter_bytes + (capacity * sizeof(Departure)) + (count / 8) + sizeof(std::uint32_t);
  }

  /// Returns a rank or one of `Departure`'s constants. A value from `ranks` is returned unchecked.
  TWINMEM_PORTABLE std::int32_t destination(std::size_t index) const {
    if (ranks != nullptr) return ranks[index];
    return single_precision ? owner<float>(index) : owner<double>(index);
  }

  /// Returns the sort key of a destination. The ranks come first, then `dropped`, then `in_no_box`. All other
  /// destinations are errors, and share the last key.
  TWINMEM_PORTABLE std::uint32_t key(std::int32_t rank) const {
    if (rank >= 0 && rank < rank_count) return static_cast<std::uint32_t>(rank);
    return key_count() - (rank == Departure::dropped ? 3 : rank == Departure::in_no_box ? 2 : 1);
  }
  TWINMEM_PORTABLE std::uint32_t key_count() const { return static_cast<std::uint32_t>(rank_count) + 3; }

  /// Returns the bucket that starts at `by_rank[start]`, where `by_rank` has `end` entries.
  TWINMEM_PORTABLE Bucket bucket_at(std::size_t start, std::size_t end) const {
    const std::uint32_t bucket_key = key(by_rank[start].rank);
    const std::size_t next =
        first_index_where(end, [&](std::size_t i) { return key(by_rank[i].rank) > bucket_key; });
    return make_bucket(by_rank[start], static_cast<std::uint32_t>(next - start));
  }

  TWINMEM_PORTABLE Bucket make_bucket(const Departure& first, std::uint32_t size) const {
    Bucket bucket = {first, size};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (axis >= axes || first.rank >= 0) continue;
      bucket.position[axis] = single_precision ? coordinates[axis].at<float>(first.index)
                                               : coordinates[axis].at<double>(first.index);
    }
    return bucket;
  }

  /// Returns the number of slots in `table`, which follow its `leaving` indices.
  TWINMEM_PORTABLE std::size_t places() const { return leaving > arriving ? leaving : arriving; }
  /// `Place` and `Wrap` consist of this many calls of `run_step`, which may run in any order.
  TWINMEM_PORTABLE std::size_t steps() const { return task == Task::Place ? places() : count; }
  TWINMEM_PORTABLE void run_step(std::size_t i) const {
    if (task == Task::Wrap) return single_precision ? wrap<float>(i) : wrap<double>(i);
    if (i < leaving) table[i] = by_rank[i].index;
    table[leaving + i] = static_cast<std::uint32_t>(slot(i));
  }

 private:
  /// Returns the first index below `end` for which `holds` is true, or else `end`. Kernels cannot call the
  /// binary searches of the standard library.
  template <class Holds>
  TWINMEM_PORTABLE static std::size_t first_index_where(std::size_t end, const Holds& holds) {
    std::size_t first = 0;
    while (first < end) {
      const std::size_t middle = first + ((end - first) / 2);
      if (holds(middle)) {
        end = middle;
      } else {
        first = middle + 1;
      }
    }
    return first;
  }

  TWINMEM_PORTABLE std::size_t leavers_before(std::size_t index) const {
    return first_index_where(leaving, [&](std::size_t i) { return leavers[i].index >= index; });
  }

  /// Incoming particles take the slots of those that left, and any others are appended. If more left than
  /// arrived, the particles beyond the new count fill the remaining slots, in order. A particle beyond the
  /// new count that has itself left is copied onto itself.
  TWINMEM_PORTABLE std::size_t slot(std::size_t i) const {
    const std::size_t at_end = count + i - leaving;
    if (i < arriving) return i < leaving ? leavers[i].index : at_end;
    const std::size_t before = leavers_before(at_end);
    if (before < leaving && leavers[before].index == at_end) return at_end;
    return leavers[i - (before - leavers_before(count + arriving - leaving))].index;
  }

  template <class T>
  TWINMEM_PORTABLE std::int32_t owner(std::size_t index) const {
    double point[3] = {};
    bool outside = false;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (axis >= axes) continue;  // A fixed trip count keeps `point` in registers.
      const T value = coordinates[axis].at<T>(index);
      if (!std::isfinite(value)) return Departure::not_finite;
      point[axis] = coordinates[axis].wrapped(value);
      outside |= point[axis] < coordinates[axis].first || point[axis] > coordinates[axis].last;
    }
    std::int32_t rank = Departure::in_no_box;
    if (outside) return rank;
    const auto holds = [&](const BoundingBox& box) { return box.holds(point); };
    const auto set_rank = [&](std::uint32_t item) { rank = static_cast<std::int32_t>(item); };
    owners.search_where(holds, set_rank);
    if (rank == Departure::in_no_box) owners_of_gaps.search_where(holds, set_rank);
    return rank;
  }

  template <class T>
  TWINMEM_PORTABLE void wrap(std::size_t index) const {
    for (std::size_t axis = 0; axis < axes; ++axis) {
      if (!coordinates[axis].periodic) continue;
      T& value = coordinates[axis].at<T>(index);
      if (const T inside = coordinates[axis].wrapped(value); inside != value) value = inside;
    }
  }
};

TWINMEM_EXPORT void run_partition_on_host(const Partition& partition);

}  // namespace twinmem::detail
