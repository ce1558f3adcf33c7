// Implements the Fortran calls that copy fields between two decompositions of one domain.
#include "fields.hpp"
#include "geometry.hpp"

using namespace twinmem;           // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;   // NOLINT(google-build-using-namespace)
using namespace twinmem::fortran;  // NOLINT(google-build-using-namespace)

namespace {

void convert_copies(const twinmem_redistribution_object& owner, Argument from, Argument to,
                    std::vector<mpi::FieldCopy>& copies) {
  const std::size_t count = field_count(from);
  if (field_count(to) != count)
    throw_error("'from' has {} field(s), but 'to' has {}", count, field_count(to));
  const auto fields_of = [&](Argument given, bool has_patches, std::string_view name) {
    std::vector<mpi::Field> fields;
    if (has_patches) convert_fields(given, fields, name);
    fields.resize(count);
    return fields;
  };
  std::vector<mpi::Field> sources = fields_of(from, owner.has_sources, "the source of field");
  std::vector<mpi::Field> targets = fields_of(to, owner.has_targets, "the target of field");
  for (std::size_t i = 0; i < count; ++i) copies.push_back({std::move(sources[i]), std::move(targets[i])});
}

}  // namespace

extern "C" {

twinmem_status twinmem_fortran_create_redistribution(twinmem_redistribution* redistribution, Argument comm,
                                                     Argument cells, Argument from_lower, Argument from_upper,
                                                     Argument to_lower, Argument to_upper,
                                                     Argument from_ghost, Argument to_ghost,
                                                     Argument periodic, Argument transport,
                                                     Argument timeout) {
  return catch_as_status([&] {
    create_redistribution(read_communicator(comm), redistribution, [&] {
      const mpi::Domain domain = read_domain(cells, nullptr, periodic);
      const mpi::Layout from = {read_patches(domain.axes, from_lower, from_upper, "from_"),
                                read_per_axis<int>(from_ghost, domain.axes, "from_ghost")};
      const mpi::Layout to = {read_patches(domain.axes, to_lower, to_upper, "to_"),
                              read_per_axis<int>(to_ghost, domain.axes, "to_ghost")};
      return std::tuple(domain, from, to, read_plan_options(transport, timeout));
    });
  });
}

/// Binds the copy if `bound` is present, and otherwise runs it on `stream`.
twinmem_status twinmem_fortran_redistribute(twinmem_redistribution redistribution, Argument from, Argument to,
                                            twinmem_stream stream, twinmem_bound* bound) {
  return catch_as_status([&] {
    twinmem_redistribution_object& own = not_null(redistribution, "redistribution");
    const auto convert = [&](std::vector<mpi::FieldCopy>& copies) { convert_copies(own, from, to, copies); };
    if (bound != nullptr) {
      create_exchange<mpi::FieldCopy>(bound, convert,
                                      [&](FieldCopies copies) { return own.redistribution->bind(copies); });
    } else {
      Binding::with_fields<mpi::FieldCopy>(
          convert, [&](FieldCopies copies) { own.redistribution->copy(copies, stream_from(stream)); });
    }
  });
}
}
