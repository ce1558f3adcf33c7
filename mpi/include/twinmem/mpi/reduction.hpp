// Defines `Reduction`, which names a sum, a dot product, a minimum or a maximum over a whole field.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include <twinmem/mpi/field.hpp>

namespace twinmem::mpi {

/// Says where a minimum or a maximum lies. All four numbers are -1 if no rank has a value.
struct FieldIndex {
  /// On a grid, `index` counts from the first cell of the whole domain. With an `IndexPlan` that was made
  /// from ids, `index[0]` is the global id. With any other `IndexPlan`, it is the entry, and `index[1]` is
  /// the rank.
  std::array<std::int64_t, 3> index = {};
  /// Counts the numbers at that point. The numbers within one element come first, and then each dimension of
  /// components in turn.
  std::int64_t component = 0;

  bool operator==(const FieldIndex&) const = default;
};

namespace detail {
enum class ReductionKind : std::uint8_t { Sum, Dot, Min, Max };

struct ReductionSpec {
  ReductionKind kind;
  Field first;
  Field second = {};  ///< Only a dot product has a second field.
  FieldIndex* where = nullptr;
};
}  // namespace detail

/// Names one number for `Plan::reduce` or `Plan::bind_reduce` to compute, over all components of the values
/// that the ranks own. Ghosts and padding are never read, and a value with several owners counts once. The
/// elements must be made of `float`, `double` or integers of 32 or 64 bits, and may not be complex.
class Reduction {
 public:
  /// Wraps `spec`. Call `sum`, `dot`, `min` or `max` instead of this constructor.
  explicit Reduction(detail::ReductionSpec spec) : spec_(std::move(spec)) {}

  /// Returns the sum of `values`, which has the same bits for any decomposition, layout, side and transport.
  /// For n terms, its error is at most one unit in the last place of the exact sum, plus n * 2^-80 times
  /// the largest term. NaN and the infinities behave as in IEEE addition.
  static Reduction sum(Field values) { return Reduction({detail::ReductionKind::Sum, std::move(values)}); }
  /// Returns the sum of the products of `first` and `second`. Each product is computed in `double`, and the
  /// products are added as in `sum`. The fields need the same type, components, centring and side.
  static Reduction dot(Field first, Field second) {
    return Reduction({detail::ReductionKind::Dot, std::move(first), std::move(second)});
  }
  /// Returns the least of `values`, or infinity if there are none. A NaN wins every comparison, and -0 is
  /// less than +0. If `where` is not null, the reduction also writes the value's index there, on the host or
  /// the device. A tie goes to the lowest z, and then y, x and component.
  static Reduction min(Field values, FieldIndex* where = nullptr) {
    return Reduction({detail::ReductionKind::Min, std::move(values), {}, where});
  }
  /// Returns the greatest of `values`, or minus infinity if there are none. The rules of `min` apply, also to
  /// `where`.
  static Reduction max(Field values, FieldIndex* where = nullptr) {
    return Reduction({detail::ReductionKind::Max, std::move(values), {}, where});
  }

  /// Returns the description of the reduction, for twinmem's own use.
  const detail::ReductionSpec& spec() const { return spec_; }

 private:
  detail::ReductionSpec spec_;
};

}  // namespace twinmem::mpi
