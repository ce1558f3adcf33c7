// Implements the Fortran calls for sums, dot products, minima and maxima over whole fields.
#include <algorithm>

#include "fields.hpp"

using namespace twinmem;           // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;   // NOLINT(google-build-using-namespace)
using namespace twinmem::fortran;  // NOLINT(google-build-using-namespace)

namespace {

/// Appends a reduction for each of `kinds`, which are values of `twinmem_reduce`. Each takes the next of the
/// `given` fields, or the next two for a dot product. `places` has an entry for each reduction, or is null.
void convert_reductions(std::span<const int> kinds, Argument given, mpi::FieldIndex* places,
                        std::vector<mpi::Reduction>& reductions) {
  std::vector<mpi::Field> fields;
  convert_fields(given, fields);
  const std::size_t needed = kinds.size() + static_cast<std::size_t>(std::ranges::count(kinds, +TWINMEM_DOT));
  if (fields.size() != needed)
    throw_error(
        "the reductions take {} field(s), but {} were given; a dot product takes two, and any other takes "
        "one",
        needed, fields.size());
  auto next = fields.begin();
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    mpi::Field first = std::move(*next++);
    mpi::Field second = kinds[i] == TWINMEM_DOT ? std::move(*next++) : mpi::Field();
    reductions.push_back(reduction_from(kinds[i], std::move(first), std::move(second),
                                        places == nullptr ? nullptr : places + i));
  }
}

void require_one_for_each_reduction(Argument list, std::size_t count, std::string_view name) {
  if (list != nullptr && (list->rank > 1 || extent_of(list, 0) != count))
    throw_error("'{}' must be a list with one entry for each of {} reduction(s)", name, count);
}

/// Returns the address of a contiguous array of `count` numbers of type `scalar`, which errors call `type`.
void* output_address(const DescribedField& field, std::string_view name, std::size_t count, Scalar scalar,
                     std::string_view type) try {
  const mpi::detail::FieldSpec spec = contiguous_spec_of(field);
  if (spec.scalar != scalar || spec.complex || spec.components != count)
    throw_error("it must have {} number(s) of type {}", count, type);
  return spec.data;
} catch (const Error& error) {
  rethrow_about(name, error);
}

/// Returns a place in Fortran's numbering, or zeros if there is none. Ids and ranks keep their numbers.
mpi::FieldIndex counted_from_one(mpi::FieldIndex place, const twinmem_halo_plan_object& plan) {
  if (place.component < 0) return {};
  std::size_t indices = place.index.size();
  if (std::holds_alternative<mpi::IndexPlan>(plan.plan)) indices = plan.has_ids ? 0 : 1;
  for (std::int64_t& index : std::span(place.index).first(indices)) ++index;
  ++place.component;
  return place;
}

}  // namespace

extern "C" {

/// `results` holds doubles, and `places` holds structures with the layout of `FieldIndex`.
twinmem_status twinmem_fortran_reduce(const DescribedPlan* plan, Argument fields, Argument reduce,
                                      Argument results, Argument places, twinmem_stream stream) {
  return catch_as_status([&] {
    const twinmem_halo_plan_object& own = not_null(plan->handle, "plan");
    std::vector<mpi::FieldIndex> found;
    const auto convert = [&](std::vector<mpi::Reduction>& reductions) {
      const std::vector<int> kinds = read_array<int>(reduce, "reduce");
      require_one_for_each_reduction(results, kinds.size(), "results");
      require_one_for_each_reduction(places, kinds.size(), "places");
      if (places != nullptr) found.assign(kinds.size(), {.component = -1});
      convert_reductions(kinds, fields, places != nullptr ? found.data() : nullptr, reductions);
    };
    const std::vector<double> values = Binding::with_fields<mpi::Reduction>(
        convert, [&](Reductions reductions) { return own.base->reduce(reductions, stream_from(stream)); });
    for (std::size_t i = 0; i < values.size(); ++i)
      *static_cast<double*>(element_address(*results, i)) = values[i];
    for (std::size_t i = 0; i < found.size(); ++i)
      *static_cast<mpi::FieldIndex*>(element_address(*places, i)) = counted_from_one(found[i], own);
  });
}

twinmem_status twinmem_fortran_bind_reduce(const DescribedPlan* plan, Argument fields, Argument reduce,
                                           const DescribedField* results, const DescribedField* offsets,
                                           twinmem_bound* bound) {
  return catch_as_status([&] {
    const twinmem_halo_plan_object& own = not_null(plan->handle, "plan");
    double* values = nullptr;
    const auto convert = [&](std::vector<mpi::Reduction>& reductions) {
      const std::vector<int> kinds = read_array<int>(reduce, "reduce");
      values = static_cast<double*>(
          output_address(*results, "results", kinds.size(), Scalar::Float64, "real(c_double)"));
      void* const places = offsets == nullptr ? nullptr
                                              : output_address(*offsets, "offsets", 4 * kinds.size(),
                                                               Scalar::Int64, "integer(c_int64_t)");
      convert_reductions(kinds, fields, static_cast<mpi::FieldIndex*>(places), reductions);
    };
    create_exchange<mpi::Reduction>(
        bound, convert, [&](Reductions reductions) { return own.base->bind_reduce(reductions, values); });
  });
}

twinmem_status twinmem_fortran_place(const DescribedPlan* plan, const std::int64_t* offsets,
                                     mpi::FieldIndex* place) {
  return catch_as_status([&] {
    *place =
        counted_from_one({{offsets[0], offsets[1], offsets[2]}, offsets[3]}, not_null(plan->handle, "plan"));
  });
}
}
