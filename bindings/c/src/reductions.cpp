// Implements the C calls for sums, dot products, minima and maxima over whole fields.
#include <algorithm>
#include <cstddef>
#include <vector>

#include "mpi_arguments.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

// The library writes a place straight into the caller's structure, which may be on the device.
static_assert(sizeof(twinmem_field_index) == sizeof(mpi::FieldIndex) &&
              offsetof(twinmem_field_index, component) == offsetof(mpi::FieldIndex, component));

void convert_reductions(const twinmem_halo_plan_object& plan, const twinmem_reduction* given,
                        std::size_t count, const double* results, std::vector<mpi::Reduction>& reductions) {
  mpi::detail::require_field_count(count);
  not_null(results, count, "results");
  for (const twinmem_reduction& each : not_null(given, count, "reductions")) {
    const std::size_t position = reductions.size();
    const int reduce = number_of(each.reduce);
    const bool is_dot = reduce == TWINMEM_DOT;
    if (!is_dot && each.second.element_bytes != 0)
      throw_error("reduction {} has a second field, which only TWINMEM_DOT takes", position);
    if ((is_dot || reduce == TWINMEM_SUM) && each.where != nullptr)
      throw_error("reduction {} has a 'where', which only TWINMEM_MIN and TWINMEM_MAX take", position);
    mpi::Field first = field_from(each.first, "the first field of reduction", position, plan.lacks_patches);
    mpi::Field second =
        is_dot ? field_from(each.second, "the second field of reduction", position, plan.lacks_patches)
               : mpi::Field();
    reductions.push_back(reduction_from(reduce, std::move(first), std::move(second),
                                        reinterpret_cast<mpi::FieldIndex*>(each.where)));
  }
}

}  // namespace

twinmem_status twinmem_halo_reduce(twinmem_halo_plan plan, const twinmem_reduction* reductions, size_t count,
                                   twinmem_stream stream, double* results) {
  return catch_as_status([&] {
    const twinmem_halo_plan_object& own = not_null(plan, "plan");
    const std::vector<double> values = Binding::with_fields<mpi::Reduction>(
        [&](auto& converted) { convert_reductions(own, reductions, count, results, converted); },
        [&](Reductions converted) { return own.base->reduce(converted, stream_from(stream)); });
    std::ranges::copy(values, results);
  });
}

twinmem_status twinmem_halo_bind_reduce(twinmem_halo_plan plan, const twinmem_reduction* reductions,
                                        size_t count, double* results, twinmem_bound* bound) {
  return catch_as_status([&] {
    const twinmem_halo_plan_object& own = not_null(plan, "plan");
    create_exchange<mpi::Reduction>(
        bound, [&](auto& converted) { convert_reductions(own, reductions, count, results, converted); },
        [&](Reductions converted) { return own.base->bind_reduce(converted, results); });
  });
}
