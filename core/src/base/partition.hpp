// Finding the particles that leave a rank, and where others take their places. It is shared by the host and
// by kernels, so that both find the same.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include <twinmem/export.hpp>

#include "base/bounds_tree.hpp"

namespace twinmem::detail {

struct Departure {
  // Besides ranks.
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
  /// The least and the greatest coordinate that count as inside. On a periodic axis, `first` is the least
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
    const auto home = static_cast<T>(lower + (rest < 0 ? rest + (upper - lower) : rest));
    return home >= lower && home < upper ? home : static_cast<T>(first);
  }
};

/// The leavers that have one destination: a stretch of `Partition::by_rank`.
struct Bucket {
  Departure first;
  std::uint32_t size;
  double position[3] = {};  ///< of the first, before any wrapping, if its position gave it no rank
};

/// Work on one rank's particles, where they are. Each has a rank to go to, or else a position. Only counts
/// come back to the host.
struct Partition {
  enum class Task : std::uint8_t {
    Find,   ///< fills `found` and, if the capacity allows, `leavers`, `by_rank` and `buckets`
    Place,  ///< fills `table` from what was found
    Wrap    ///< wraps the positions on periodic axes
  };

  Task task = Task::Find;
  std::size_t count = 0;  ///< of the particles
  std::int32_t own_rank = 0;
  std::int32_t rank_count = 1;
  const std::int32_t* ranks = nullptr;

  std::size_t axes = 0;
  bool single_precision = false;
  Coordinates coordinates[3] = {};
  /// The items of both trees are ranks. The second has the gaps between boxes closed that rounding has left,
  /// and serves positions that the first does not hold.
  BoundsTree owners = {};
  BoundsTree owners_of_gaps = {};

  std::size_t capacity = 0;
  Departure* leavers = nullptr;    ///< by index
  Departure* by_rank = nullptr;    ///< by `key`, and then by index
  std::byte* workspace = nullptr;  ///< `workspace_bytes()`, for a device
  // The host reads these two.
  std::uint64_t* found = nullptr;
  Bucket* buckets = nullptr;  ///< one for each key in use, in any order

  std::size_t leaving = 0;
  std::size_t arriving = 0;
  /// The indices of `by_rank`, then a place for each arrival, and then for each entry beyond the new count.
  std::uint32_t* table = nullptr;

  static constexpr std::size_t counter_bytes = 65536;
  /// Counters, a third list, and a bit for each particle.
  constexpr std::size_t workspace_bytes() const {
    return counter_bytes + (capacity * sizeof(Departure)) + (count / 8) + sizeof(std::uint32_t);
  }

  /// A rank, or one of `Departure`'s constants, or whatever else `ranks` holds.
  TWINMEM_PORTABLE std::int32_t destination(std::size_t index) const {
    if (ranks != nullptr) return ranks[index];
    return single_precision ? owner<float>(index) : owner<double>(index);
  }

  /// Ranks come first. Destinations that can only be mistakes share the last key.
  TWINMEM_PORTABLE std::uint32_t key(std::int32_t rank) const {
    if (rank >= 0 && rank < rank_count) return static_cast<std::uint32_t>(rank);
    return key_count() - (rank == Departure::dropped ? 3 : rank == Departure::in_no_box ? 2 : 1);
  }
  TWINMEM_PORTABLE std::uint32_t key_count() const { return static_cast<std::uint32_t>(rank_count) + 3; }

  /// The bucket that starts there, among `end` leavers.
  TWINMEM_PORTABLE Bucket bucket_at(std::size_t start, std::size_t end) const {
    const std::uint32_t own = key(by_rank[start].rank);
    const std::size_t next = first_where(end, [&](std::size_t i) { return key(by_rank[i].rank) > own; });
    return bucket_from(by_rank[start], static_cast<std::uint32_t>(next - start));
  }

  TWINMEM_PORTABLE Bucket bucket_from(const Departure& first, std::uint32_t size) const {
    Bucket bucket = {first, size};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (axis >= axes || first.rank >= 0) continue;
      bucket.position[axis] = single_precision ? coordinates[axis].at<float>(first.index)
                                               : coordinates[axis].at<double>(first.index);
    }
    return bucket;
  }

  TWINMEM_PORTABLE std::size_t places() const { return leaving > arriving ? leaving : arriving; }
  /// `Place` and `Wrap` are this many steps, in any order.
  TWINMEM_PORTABLE std::size_t steps() const { return task == Task::Place ? places() : count; }
  TWINMEM_PORTABLE void take_step(std::size_t i) const {
    if (task == Task::Wrap) return single_precision ? wrap<float>(i) : wrap<double>(i);
    if (i < leaving) table[i] = by_rank[i].index;
    table[leaving + i] = static_cast<std::uint32_t>(place(i));
  }

 private:
  /// Bisects, as kernels have no `std::partition_point`.
  template <class Holds>
  TWINMEM_PORTABLE static std::size_t first_where(std::size_t end, const Holds& holds) {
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

  TWINMEM_PORTABLE std::size_t holes_before(std::size_t index) const {
    return first_where(leaving, [&](std::size_t i) { return leavers[i].index >= index; });
  }

  /// Arrivals fill the first holes, and the rest go to the end. Entries beyond the new count fill the holes
  /// that are left, in order. One that has itself left is copied onto itself.
  TWINMEM_PORTABLE std::size_t place(std::size_t i) const {
    const std::size_t at_end = count + i - leaving;
    if (i < arriving) return i < leaving ? leavers[i].index : at_end;
    const std::size_t before = holes_before(at_end);
    if (before < leaving && leavers[before].index == at_end) return at_end;
    return leavers[i - (before - holes_before(count + arriving - leaving))].index;
  }

  template <class T>
  TWINMEM_PORTABLE std::int32_t owner(std::size_t index) const {
    double point[3] = {};
    bool outside = false;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (axis >= axes) continue;  // a fixed count keeps the point in registers
      const T value = coordinates[axis].at<T>(index);
      if (!std::isfinite(value)) return Departure::not_finite;
      point[axis] = coordinates[axis].wrapped(value);
      outside |= point[axis] < coordinates[axis].first || point[axis] > coordinates[axis].last;
    }
    std::int32_t rank = Departure::in_no_box;
    if (outside) return rank;
    const auto holds = [&](const BoundingBox& box) { return box.holds(point); };
    const auto take = [&](std::uint32_t item) { rank = static_cast<std::int32_t>(item); };
    owners.search_where(holds, take);
    if (rank == Departure::in_no_box) owners_of_gaps.search_where(holds, take);
    return rank;
  }

  template <class T>
  TWINMEM_PORTABLE void wrap(std::size_t index) const {
    for (std::size_t axis = 0; axis < axes; ++axis) {
      if (!coordinates[axis].periodic) continue;
      T& value = coordinates[axis].at<T>(index);
      if (const T home = coordinates[axis].wrapped(value); home != value) value = home;
    }
  }
};

void run_partition_on_host(const Partition& partition);

}  // namespace twinmem::detail
