// Implements the C calls that copy fields between two decompositions of one domain.
#include <vector>

#include "mpi_arguments.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

mpi::Layout layout_from(const twinmem_layout* given, std::string_view name) {
  const auto& [patches, patch_count, ghost] = not_null(given, name);
  return {patches_from(patches, patch_count, fmt::format("{}->patches", name)), std::to_array(ghost)};
}

void convert_copies(const twinmem_redistribution_object& owner, const twinmem_field_copy* given,
                    std::size_t count, std::vector<mpi::FieldCopy>& copies) {
  mpi::detail::require_field_count(count);
  for (const auto& [from, to] : not_null(given, count, "fields")) {
    const std::size_t position = copies.size();
    mpi::FieldCopy& copy = copies.emplace_back();
    if (owner.has_sources) copy.from = field_from(from, "the source of field", position, false);
    if (owner.has_targets) copy.to = field_from(to, "the target of field", position, false);
  }
}

}  // namespace

twinmem_status twinmem_redistribution_create(MPI_Comm comm, const twinmem_domain* domain,
                                             const twinmem_layout* from, const twinmem_layout* to,
                                             const twinmem_plan_options* options,
                                             twinmem_redistribution* redistribution) {
  return catch_as_status([&] {
    create_redistribution(comm, redistribution, [&] {
      return std::tuple{domain_from(domain), layout_from(from, "from"), layout_from(to, "to"),
                        plan_options_from(options)};
    });
  });
}

twinmem_status twinmem_redistribution_copy(twinmem_redistribution redistribution,
                                           const twinmem_field_copy* fields, size_t count,
                                           twinmem_stream stream) {
  return catch_as_status([&] {
    twinmem_redistribution_object& own = not_null(redistribution, "redistribution");
    Binding::with_fields<mpi::FieldCopy>(
        [&](auto& copies) { convert_copies(own, fields, count, copies); },
        [&](FieldCopies copies) { own.redistribution->copy(copies, stream_from(stream)); });
  });
}

twinmem_status twinmem_redistribution_bind(twinmem_redistribution redistribution,
                                           const twinmem_field_copy* fields, size_t count,
                                           twinmem_bound* bound) {
  return catch_as_status([&] {
    twinmem_redistribution_object& own = not_null(redistribution, "redistribution");
    create_exchange<mpi::FieldCopy>(
        bound, [&](auto& copies) { convert_copies(own, fields, count, copies); },
        [&](FieldCopies copies) { return own.redistribution->bind(copies); });
  });
}

// BEGIN GENERATED c_definitions redistribution

void twinmem_redistribution_destroy(twinmem_redistribution* redistribution) {
  destroy_handle(redistribution);
}

twinmem_status twinmem_redistribution_explain(twinmem_redistribution redistribution, const char** text) {
  return catch_as_status([&] {
    not_null(text, "text") =
        store_c_string(not_null(redistribution, "redistribution").redistribution->explain());
  });
}

// END GENERATED
