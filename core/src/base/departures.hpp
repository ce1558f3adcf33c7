// Finding the particles that leave a rank. It is shared by the host and by kernels, so that both find the
// same.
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
  double first = 0;  ///< the least number of the coordinates' type that is not below `lower`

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

/// One pass over a rank's particles. Each has a rank to go to, or else a position.
struct Census {
  enum class Task : std::uint8_t {
    Find,  ///< lists, in any order, those that leave or lie beyond a periodic axis, and changes none
    Wrap   ///< wraps the positions of those that are listed
  };

  Task task = Task::Find;
  std::size_t count = 0;  ///< of the particles, or of the list to wrap
  std::int32_t own_rank = 0;
  const std::int32_t* ranks = nullptr;

  std::size_t axes = 0;
  bool single_precision = false;
  Coordinates coordinates[3] = {};
  BoundsTree owners = {};  ///< its items are ranks

  Departure* list = nullptr;
  std::size_t capacity = 0;        ///< those beyond it are only counted
  std::uint64_t* tally = nullptr;  ///< goes up by one for each that is found
  std::uint64_t tally_before = 0;

  /// Takes those numbered `first`, `first + step` and so on.
  TWINMEM_PORTABLE void run(std::size_t first, std::size_t step) const {
    for (std::size_t i = first; i < count; i += step) {
      if (ranks != nullptr) {
        if (ranks[i] != own_rank) note(i, ranks[i]);
      } else if (task == Task::Find) {
        single_precision ? find_owner<float>(i) : find_owner<double>(i);
      } else {
        single_precision ? wrap<float>(list[i].index) : wrap<double>(list[i].index);
      }
    }
  }

 private:
  TWINMEM_PORTABLE void note(std::size_t index, std::int32_t rank) const {
#ifdef __CUDA_ARCH__
    const std::uint64_t place = atomicAdd(reinterpret_cast<unsigned long long*>(tally), 1ULL) - tally_before;
#else
    const std::uint64_t place = (*tally)++ - tally_before;
#endif
    if (place < capacity) list[place] = {static_cast<std::uint32_t>(index), rank};
  }

  template <class T>
  TWINMEM_PORTABLE void find_owner(std::size_t index) const {
    Hull point;
    bool wraps = false;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (axis >= axes) continue;  // a fixed count keeps the point in registers
      const T value = coordinates[axis].at<T>(index);
      if (!std::isfinite(value)) return note(index, Departure::not_finite);
      const T home = coordinates[axis].wrapped(value);
      wraps |= home != value;
      point.lower[axis] = point.upper[axis] = home;
    }
    std::int32_t owner = Departure::in_no_box;
    owners.search(point, [&](std::uint32_t rank) { owner = static_cast<std::int32_t>(rank); });
    if (owner != own_rank || wraps) note(index, owner);
  }

  template <class T>
  TWINMEM_PORTABLE void wrap(std::size_t index) const {
    for (std::size_t axis = 0; axis < axes; ++axis) {
      T& value = coordinates[axis].at<T>(index);
      value = coordinates[axis].wrapped(value);
    }
  }
};

}  // namespace twinmem::detail
