// A `FieldPass` computes several reductions over the same boxes of fields in one launch. The types are plain
// data, because kernels read them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <twinmem/export.hpp>

#include "communication/partial.hpp"

namespace twinmem::detail {

inline constexpr unsigned max_reductions_per_pass = 8;
/// A thread reads this many values at once, which is a *batch*. A warp's 32 batches are a *tile*.
inline constexpr unsigned batch_values = 8;
inline constexpr unsigned tile_values = 32 * batch_values;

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

/// Holds a value's index on each axis of a `ReducedBox`.
struct BoxIndex {
  std::uint32_t on[3];

  template <class Stride>
  TWINMEM_PORTABLE Stride dot(const Stride (&strides)[3]) const {
    return (Stride{on[0]} * strides[0]) + (Stride{on[1]} * strides[1]) + (Stride{on[2]} * strides[2]);
  }
};

/// Describes up to `max_values` numbers on three axes, which every reduction of a pass reads from its own
/// fields.
struct ReducedBox {
  static constexpr std::size_t max_values = std::size_t{1} << 30U;

  std::uint64_t first_tile;  ///< This counts the tiles of the boxes before this one.
  std::uint32_t values;
  Divisor width;  ///< `width` and `rows` count the indices on the first two axes.
  Divisor rows;
  std::uint32_t listed_axis;
  const std::uint32_t* list;  ///< Unless this is null, it lists the indices on `listed_axis`.
  /// These are the strides in bytes of each reduction's first field, and of a dot product's second field.
  std::size_t strides[2][3];
  bool strides_differ;
  /// These give the position and the component of each value, by which a minimum breaks ties.
  std::int64_t position;
  std::int64_t position_strides[3];
  std::int64_t component;
  std::int64_t component_strides[3];
  std::size_t offsets[max_reductions_per_pass][2];  ///< They count from the bases of the reductions' fields.

  TWINMEM_PORTABLE BoxIndex index_of(std::uint32_t value) const {
    const std::uint32_t line = width.quotient(value);
    const std::uint32_t plane = rows.quotient(line);
    BoxIndex index = {{value - (line * width.divisor), line - (plane * rows.divisor), plane}};
    if (list == nullptr) return index;
    for (std::uint32_t axis = 0; axis < 3; ++axis) {  // A fixed count keeps the index in registers.
      if (axis == listed_axis) index.on[axis] = list[index.on[axis]];
    }
    return index;
  }
};

/// Describes one reduction of a pass.
struct PassReduction {
  Combine combine;
  bool is_product;
  bool finds_place;
  const std::byte* bases[2];
  PartialResult* partial;
  double* result;       ///< `result` and `place` are null if this launch does not write them.
  std::int64_t* place;  ///< This is the index on three axes, and then the component.
};

/// A kernel's blocks of threads pass their partials to the last block through this memory.
struct PassWorkspace {
  /// Returns the most blocks that a pass over that many tiles can use, with eight tiles or more for each.
  static constexpr std::uint32_t blocks_for(std::uint64_t tiles) {
    return static_cast<std::uint32_t>(std::clamp<std::uint64_t>((tiles + 7) / 8, 1, 1024));
  }
  static constexpr std::size_t bytes_for(std::size_t blocks, std::size_t reductions) {
    return sizeof(Partial<Int128>) * (1 + (blocks * reductions));
  }
  TWINMEM_PORTABLE Partial<Int128>* partials() const {
    return reinterpret_cast<Partial<Int128>*>(counter) + 1;
  }

  std::uint32_t* counter;  ///< It counts finished blocks, and is zero before and after each launch.
  std::uint32_t blocks;    ///< The memory has room for this many blocks.
};

struct FieldPass {
  enum class Task : std::uint8_t {
    Reduce,  ///< The launch reduces the boxes into each reduction's `partial`, and then does what `Finish`
             ///< does.
    Finish   ///< The launch writes each reduction's `result` and `place` from its `partial`.
  };

  Task task = Task::Reduce;
  Scalar scalar = Scalar::Float64;
  std::uint32_t count = 0;
  PassReduction reductions[max_reductions_per_pass] = {};
  const ReducedBox* boxes = nullptr;
  std::uint32_t box_count = 0;
  std::uint64_t tiles = 0;
  PassWorkspace workspace = {};
  const std::int64_t* ids = nullptr;  ///< Unless this is null, it replaces each position by a global id.
  /// A position is `x + position_extents[0] * (y + position_extents[1] * z)`. Extents of 0 mark a global id.
  std::int64_t position_extents[2] = {};
};

/// Returns a number as a `T`, which is `float`, `double` or, for all integers, `std::int64_t`.
template <class T>
TWINMEM_PORTABLE T number_at(const std::byte* address, [[maybe_unused]] Scalar scalar) {
  if constexpr (std::is_integral_v<T>) {
    if (scalar == Scalar::Int32) return *reinterpret_cast<const std::int32_t*>(address);
    if (scalar == Scalar::UInt32) return *reinterpret_cast<const std::uint32_t*>(address);
  }
  return *reinterpret_cast<const T*>(address);
}

template <class T>
TWINMEM_PORTABLE double as_double(T number, Scalar scalar) {
  if constexpr (std::is_integral_v<T>) {
    if (scalar == Scalar::UInt64) return static_cast<double>(static_cast<std::uint64_t>(number));
  }
  return static_cast<double>(number);
}

/// Reduces the values numbered `first`, `first + step` and so on of one box, up to `batch_values` of them.
/// `first` must lie in the box. In place of a value beyond the box, a batch reads the last value again.
template <class T>
class Batch {
 public:
  TWINMEM_PORTABLE Batch(const FieldPass& pass, const ReducedBox& box, std::uint32_t first,
                         std::uint32_t step)
      : pass_(pass), box_(box), first_(first), step_(step), last_(box.values - 1) {
    locate(0, offsets_);
  }

  TWINMEM_PORTABLE void add_to(Partial<std::int64_t>& partial, unsigned number) const {
    const PassReduction& reduction = pass_.reductions[number];
    T values[batch_values];
    read(number, 0, offsets_, values);
    if (reduction.combine != Combine::Sum) return compare(partial, reduction, values);
    double terms[batch_values];
    if (reduction.is_product) {
      multiply(number, values, terms);
    } else if constexpr (std::is_integral_v<T>) {
      // A double holds each half of an integer exactly.
      for (unsigned k = 0; k < batch_values; ++k) terms[k] = static_cast<std::uint32_t>(values[k]);
      add(partial, terms);
      for (unsigned k = 0; k < batch_values; ++k)
        terms[k] = as_double(values[k] - static_cast<std::uint32_t>(values[k]), pass_.scalar);
    } else {
      for (unsigned k = 0; k < batch_values; ++k) terms[k] = static_cast<double>(values[k]);
    }
    add(partial, terms);
  }

 private:
  using Offsets = std::size_t[batch_values];

  TWINMEM_PORTABLE std::uint32_t value(unsigned k) const {
    return first_ + (k * step_) < last_ ? first_ + (k * step_) : last_;
  }

  TWINMEM_PORTABLE void locate(unsigned field, Offsets& offsets) const {
    if (box_.width.divisor > last_ && box_.list == nullptr) {
      for (unsigned k = 0; k < batch_values; ++k) offsets[k] = value(k) * box_.strides[field][0];
    } else {
      for (unsigned k = 0; k < batch_values; ++k)
        offsets[k] = box_.index_of(value(k)).dot(box_.strides[field]);
    }
  }

  TWINMEM_PORTABLE void read(unsigned number, unsigned field, const Offsets& offsets,
                             T (&values)[batch_values]) const {
    const std::byte* const first = pass_.reductions[number].bases[field] + box_.offsets[number][field];
    for (unsigned k = 0; k < batch_values; ++k) values[k] = number_at<T>(first + offsets[k], pass_.scalar);
  }

  TWINMEM_PORTABLE void multiply(unsigned number, const T (&values)[batch_values],
                                 double (&products)[batch_values]) const {
    T factors[batch_values];
    if (box_.strides_differ) {
      Offsets offsets;
      locate(1, offsets);
      read(number, 1, offsets, factors);
    } else {
      read(number, 1, offsets_, factors);
    }
    for (unsigned k = 0; k < batch_values; ++k)
      products[k] = as_double(values[k], pass_.scalar) * as_double(factors[k], pass_.scalar);
  }

  TWINMEM_PORTABLE void add(Partial<std::int64_t>& sum, double (&terms)[batch_values]) const {
    if (first_ + ((batch_values - 1) * step_) > last_) {
      for (unsigned k = 0; k < batch_values; ++k) terms[k] = first_ + (k * step_) > last_ ? 0 : terms[k];
    }
    add_terms(sum, terms);
  }

  TWINMEM_PORTABLE std::int64_t key_of(Combine combine, T number) const {
    if constexpr (std::is_integral_v<T>) {
      // NOLINTNEXTLINE(*-signed-bitwise)
      return sort_key(combine, pass_.scalar == Scalar::UInt64 ? number ^ INT64_MIN : number);
    } else {
      return sort_key(combine, static_cast<double>(number));
    }
  }

  TWINMEM_PORTABLE void compare(Partial<std::int64_t>& best, const PassReduction& reduction,
                                const T (&values)[batch_values]) const {
    std::int64_t least = INT64_MAX;
    unsigned winners = 0;
    for (unsigned k = 0; k < batch_values; ++k) {
      const std::int64_t key = key_of(reduction.combine, values[k]);
      if (key < least) least = key, winners = 0;
      if (key == least) winners |= 1U << k;
    }
    if (least > best.words[0]) return;
    if (!reduction.finds_place) return best.merge(reduction.combine, {0, 0, {least, 0, 0}});
    for (unsigned k = 0; winners != 0; ++k, winners >>= 1U) {
      if (winners % 2 == 0) continue;
      const BoxIndex index = box_.index_of(value(k));
      const std::int64_t position = box_.position + index.dot(box_.position_strides);
      best.merge(reduction.combine, {0,
                                     0,
                                     {least, pass_.ids == nullptr ? position : pass_.ids[position],
                                      box_.component + index.dot(box_.component_strides)}});
    }
  }

  const FieldPass& pass_;
  const ReducedBox& box_;
  std::uint32_t first_;
  std::uint32_t step_;
  std::uint32_t last_;
  Offsets offsets_ = {};
};

/// Writes the `result` and the `place` of a pass's reduction, where those are not null.
TWINMEM_PORTABLE inline void write_results(const FieldPass& pass, unsigned number,
                                           const PartialResult& total) {
  const PassReduction& reduction = pass.reductions[number];
  if (reduction.result != nullptr) *reduction.result = total.result();
  if (reduction.place == nullptr) return;
  auto position = static_cast<std::int64_t>(total.partial.words[1]);
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t extent = axis < 2 ? pass.position_extents[axis] : 0;
    const std::int64_t index = extent == 0 ? position : position % extent;
    position = extent == 0 ? 0 : position / extent;
    reduction.place[axis] = total.has_value() ? index : -1;
  }
  reduction.place[3] = total.has_value() ? static_cast<std::int64_t>(total.partial.words[2]) : -1;
}

/// Calls `work` with a value of the type in which a `Batch` reads such numbers.
template <class Work>
auto with_batch_type(Scalar scalar, const Work& work) {
  if (scalar == Scalar::Float64) return work(double{});
  return scalar == Scalar::Float32 ? work(float{}) : work(std::int64_t{});
}

TWINMEM_EXPORT void run_pass_on_host(const FieldPass& pass);

}  // namespace twinmem::detail
