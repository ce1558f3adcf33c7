// The host and the kernels run a `FieldPass` with these functions, so that both give the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "communication/field_pass.hpp"

namespace twinmem::detail {

/// Calls `work` with a value of the type in which a `Batch` reads such numbers.
template <class Work>
auto with_batch_type(Scalar scalar, const Work& work) {
  if (scalar == Scalar::Float64) return work(double{});
  return scalar == Scalar::Float32 ? work(float{}) : work(std::int64_t{});
}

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

/// Reduces one batch of a box, whose numbers it reads as `T`.
template <class T>
class Batch {
 public:
  TWINMEM_PORTABLE Batch(const FieldPass& pass, const ReducedBox& box, std::uint32_t batch)
      : pass_(pass), box_(box) {
    const std::uint32_t group = box.columns.quotient(batch);
    column_ = batch - (group * box.columns.divisor);
    plane_ = box.row_groups.quotient(group);
    first_row_ = (group - (plane_ * box.row_groups.divisor)) * batch_rows;
    const std::uint32_t rows = box.rows + (column_ < box.tail ? 1 : 0) - first_row_;
    counted_ = rows >= batch_rows ? all_rows : (1U << rows) - 1;
    for (unsigned k = 0; pass.counted_entries != nullptr && counted_ >> k != 0; ++k) {
      const std::uint64_t entry = position_of(k) % FieldPass::max_entries;
      if ((pass.counted_entries[entry / 32] >> (entry % 32)) % 2 == 0) counted_ -= 1U << k;
    }
  }

  /// Adds the batch to the partial of the pass's reduction `i`.
  TWINMEM_PORTABLE void add_to(Partial<std::int64_t>& partial, unsigned i) const {
    const PassReduction& reduction = pass_.reductions[i];
    T values[batch_rows];
    read(i, 0, values);
    if (reduction.combine != Combine::Sum) return compare(partial, reduction, values);
    double terms[batch_rows];
    if (reduction.is_product) {
      T factors[batch_rows];
      read(i, 1, factors);
      for (unsigned k = 0; k < batch_rows; ++k)
        terms[k] = as_double(values[k], pass_.scalar) * as_double(factors[k], pass_.scalar);
    } else if constexpr (std::is_integral_v<T>) {
      // A double holds each half of an integer exactly.
      for (unsigned k = 0; k < batch_rows; ++k) terms[k] = static_cast<std::uint32_t>(values[k]);
      add_terms(partial, terms);
      for (unsigned k = 0; k < batch_rows; ++k)
        terms[k] = as_double(values[k] - static_cast<std::uint32_t>(values[k]), pass_.scalar);
    } else {
      for (unsigned k = 0; k < batch_rows; ++k) terms[k] = static_cast<double>(values[k]);
    }
    add_terms(partial, terms);
  }

 private:
  static constexpr unsigned all_rows = (1U << batch_rows) - 1;

  TWINMEM_PORTABLE bool counts(unsigned k) const { return (counted_ >> k) % 2 == 1; }
  TWINMEM_PORTABLE std::uint64_t position_of(unsigned k) const {
    return box_.first_position + box_.position.at(column_, first_row_ + k, plane_);
  }

  /// A row that does not count gives 0.
  TWINMEM_PORTABLE void read(unsigned i, unsigned field, T (&values)[batch_rows]) const {
    const BoxSteps& bytes = box_.bytes[field];
    const std::byte* const first =
        pass_.reductions[i].bases[field] + (box_.offsets[i][field] + bytes.at(column_, first_row_, plane_));
    const std::size_t step = bytes.steps[1];
    if (counted_ == all_rows) {
      for (unsigned k = 0; k < batch_rows; ++k) values[k] = number_at<T>(first + (k * step), pass_.scalar);
      return;
    }
    for (unsigned k = 0; k < batch_rows; ++k)
      values[k] = counts(k) ? number_at<T>(first + (k * step), pass_.scalar) : 0;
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
                                const T (&values)[batch_rows]) const {
    // Most batches hold no winner, which a plain comparison shows sooner than the keys do. A NaN fails it.
    if constexpr (!std::is_integral_v<T>) {
      const auto best_value = static_cast<T>(value_of_key(reduction.combine, Scalar::Float64, best.words[0]));
      bool all_lose = true;
      if (reduction.combine == Combine::Min) {
        for (const T value : values) all_lose &= value > best_value;
      } else {
        for (const T value : values) all_lose &= value < best_value;
      }
      if (all_lose) return;
    }
    std::int64_t least = best.words[0];
    unsigned winners = 0;
    for (unsigned k = 0; k < batch_rows; ++k) {
      const std::int64_t key = key_of(reduction.combine, values[k]);
      if (counts(k) && key < least) least = key, winners = 0;
      if (counts(k) && key == least) winners |= 1U << k;
    }
    if (winners != 0 && !reduction.finds_place) return best.merge(reduction.combine, {0, 0, {least, 0, 0}});
    for (unsigned k = 0; winners != 0; ++k, winners >>= 1U) {
      if (winners % 2 == 0) continue;
      const auto position = static_cast<std::int64_t>(position_of(k));
      const auto component = static_cast<std::int64_t>(box_.first_component +
                                                       box_.component.at(column_, first_row_ + k, plane_));
      best.merge(reduction.combine,
                 {0, 0, {least, pass_.ids == nullptr ? position : pass_.ids[position], component}});
    }
  }

  const FieldPass& pass_;
  const ReducedBox& box_;
  std::uint32_t column_ = 0;
  std::uint32_t first_row_ = 0;
  std::uint32_t plane_ = 0;
  unsigned counted_ = 0;  // It has a bit for each of the batch's rows that counts.
};

/// Stores and sends the `total` of a pass's reduction as the pass says, and writes its `result` and its
/// `place` where those are not null.
TWINMEM_PORTABLE inline void write_total(const FieldPass& pass, unsigned number, const PartialResult& total) {
  const PassReduction& reduction = pass.reductions[number];
  if (pass.keeps_partials) *reduction.partial = total;
  for (std::uint32_t i = 0; pass.messages.are_outgoing && i < pass.messages.count; ++i)
    pass.messages.partials_in(i)[reduction.number] = total;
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

/// Does the task `Merge` for one of a pass's reductions.
TWINMEM_PORTABLE inline void merge_messages(const FieldPass& pass, unsigned number) {
  PartialResult total = *pass.reductions[number].partial;
  for (std::uint32_t i = 0; !pass.messages.are_outgoing && i < pass.messages.count; ++i)
    total.merge(pass.messages.partials_in(i)[pass.reductions[number].number]);
  write_total(pass, number, total);
}

}  // namespace twinmem::detail
