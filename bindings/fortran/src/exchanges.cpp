// Implements the Fortran calls that take fields: exchanges, allreduces, messages and migrations.
#include <algorithm>

#include "fields.hpp"
#include "geometry.hpp"

using namespace twinmem;           // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;   // NOLINT(google-build-using-namespace)
using namespace twinmem::fortran;  // NOLINT(google-build-using-namespace)

namespace {

/// Describes a received message, with the layout of `twinmem_message_status` in twinmem_messages.f90.
struct MessageStatus {
  int source;
  int tag;
  std::int64_t bytes;
};

std::size_t count_of(MPI_Datatype type, std::size_t bytes) {
  if (type == MPI_DATATYPE_NULL) return 0;  // `isend` and `irecv` refuse this type, and say why.
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_extent(type, &lower, &extent);
  if (lower != 0 || extent <= 0 || bytes % static_cast<std::size_t>(extent) != 0)
    throw Error(
        fmt::format("twinmem: an array of {} bytes is no whole number of a datatype of {}", bytes, extent));
  return bytes / static_cast<std::size_t>(extent);
}

std::vector<mpi::Bounds> read_boxes(Argument lower, Argument upper, std::size_t axes) {
  const std::vector<double> firsts = read_array<double>(lower, "lower");
  const std::vector<double> lasts = read_array<double>(upper, "upper");
  if (axes < 1 || axes > 3 || extent_of(lower, 0) != axes || extent_of(upper, 0) != axes ||
      firsts.size() != lasts.size())
    throw Error("a space has 1 to 3 bounds of each kind, and so has each box");
  std::vector<mpi::Bounds> boxes(extent_of(lower, 1));
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    boxes[i / axes].lower.at(i % axes) = firsts[i];
    boxes[i / axes].upper.at(i % axes) = lasts[i];
  }
  return boxes;
}

/// Returns true if the fields are one array of destination ranks, and false if they are positions.
bool is_rank_list(std::span<const mpi::Field> fields, std::size_t count) {
  if (fields.size() != 1 || !fields[0].spec().shape) return false;
  const mpi::detail::FieldSpec& spec = fields[0].spec();
  if (spec.scalar != Scalar::Int32 && spec.scalar != Scalar::Int64) return false;
  const auto [rank, extents, strides] = *spec.shape;
  if (spec.scalar == Scalar::Int32 && rank == 1 && extents[0] >= count && (count <= 1 || strides[0] == 1))
    return true;
  throw Error(fmt::format("the ranks must be a contiguous array of at least {} integers of 4 bytes", count));
}

}  // namespace

extern "C" {

/// Binds an exchange if `bound` is present, begins one if `exchange` is present, and otherwise runs one to
/// its end.
twinmem_status twinmem_fortran_exchange(const DescribedPlan* plan, Argument given, Argument depth,
                                        twinmem_stream stream, Argument operation, Argument axes,
                                        twinmem_exchange* exchange, twinmem_bound* bound) {
  return catch_as_status([&] {
    const auto convert = [&](std::vector<mpi::Field>& fields) {
      const mpi::ExchangeOptions options = {read_scalar<int>(depth, "depth"), stream_from(stream),
                                            read_enumerator<twinmem_operation>(operation, "operation"),
                                            read_per_axis(axes, plan->axes, "axes", true)};
      if (options.depth.value_or(1) < 1)
        throw Error("twinmem: an exchange's depth is 1 or more; leave it out for every layer");
      convert_fields(given, fields);
      return options;
    };
    if (bound != nullptr) return convert_and_exchange(plan->handle, bound, convert);
    exchange != nullptr ? convert_and_exchange(plan->handle, exchange, convert)
                        : convert_and_exchange<void>(plan->handle, nullptr, convert);
  });
}

twinmem_status twinmem_fortran_bind_allreduce(twinmem_bound* bound, Argument comm,
                                              const DescribedField* values, Argument reduce,
                                              Argument transport, Argument timeout) {
  return catch_as_status([&] {
    create_allreduce(read_communicator(comm), bound, [&] {
      return std::tuple(mpi::Field(contiguous_spec_of(*values)),
                        allreduce_from(*read_scalar<int>(reduce, "reduce")),
                        read_plan_options(transport, timeout));
    });
  });
}

twinmem_status twinmem_fortran_post_message(bool sends, const DescribedField* buffer, Argument datatype,
                                            Argument peer, Argument tag, Argument comm, twinmem_stream stream,
                                            twinmem_request* request) {
  return catch_as_status([&] {
    const mpi::detail::FieldSpec spec = contiguous_spec_of(*buffer);
    MPI_Datatype type = read_datatype(datatype);
    const std::size_t count = count_of(type, spec.components * spec.element_bytes);
    const int rank = *read_scalar<int>(peer, sends ? "to" : "from");
    const int number = *read_scalar<int>(tag, "tag");
    auto object = std::make_unique<twinmem_request_object>();
    object->request =
        sends
            ? mpi::isend(spec.data, count, type, rank, number, read_communicator(comm), stream_from(stream))
            : mpi::irecv(spec.data, count, type, rank, number, read_communicator(comm), stream_from(stream));
    *request = object.release();
  });
}

/// Tests the request if `done` is present, and otherwise waits for it.
twinmem_status twinmem_fortran_wait_or_test(twinmem_request* request, int* done, MessageStatus* status) {
  const bool pending = *request != nullptr;
  MPI_Status found = {};
  const twinmem_status outcome =
      done != nullptr ? twinmem_request_test(request, done, &found) : twinmem_request_wait(request, &found);
  if (outcome != TWINMEM_SUCCESS || status == nullptr || !pending || *request != nullptr) return outcome;
  MPI_Count bytes = 0;
  MPI_Get_elements_x(&found, MPI_BYTE, &bytes);
  *status = {found.MPI_SOURCE, found.MPI_TAG, bytes};
  return outcome;
}

twinmem_status twinmem_fortran_create_migration(twinmem_migration* migration, Argument comm,
                                                Argument transport, Argument timeout) {
  return catch_as_status([&] {
    create_migration(read_communicator(comm), migration,
                     [&] { return read_plan_options(transport, timeout); });
  });
}

twinmem_status twinmem_fortran_set_boxes(twinmem_migration migration, Argument space_lower,
                                         Argument space_upper, Argument lower, Argument upper,
                                         Argument periodic, Argument drops_strays) {
  return catch_as_status([&] {
    const auto [space, boxes] = convert_collectively(migration_from(migration), "Migration::set_boxes", [&] {
      const std::size_t axes = extent_of(space_lower, 0);
      mpi::ParticleSpace whole = {static_cast<int>(axes),
                                  read_boxes(space_lower, space_upper, axes).at(0),
                                  {},
                                  read_scalar<bool>(drops_strays, "drops_strays").value_or(false)};
      const std::vector<bool> periodic_axes = read_array<bool>(periodic, "periodic");
      if (periodic != nullptr && periodic_axes.size() != axes)
        throw Error("periodic has one entry for each axis");
      std::ranges::copy(periodic_axes, whole.periodic.begin());
      return std::pair(whole, read_boxes(lower, upper, axes));
    });
    migration_from(migration).set_boxes(space, boxes);
  });
}

twinmem_status twinmem_fortran_prepare(twinmem_migration migration, Argument given, Argument given_count,
                                       twinmem_stream stream, std::size_t* new_count) {
  return catch_as_status([&] {
    std::size_t count = 0;
    bool by_rank = false;
    const auto convert = [&](std::vector<mpi::Field>& fields) {
      count = *read_scalar<std::size_t>(given_count, "count");
      convert_fields(given, fields);
      by_rank = is_rank_list(fields, count);
    };
    *new_count = Binding::with_fields(convert, [&](Fields fields) {
      mpi::Migration& own = migration_from(migration);
      return by_rank ? own.prepare(static_cast<const int*>(fields[0].spec().data), count, stream_from(stream))
                     : own.prepare(fields, count, stream_from(stream));
    });
  });
}

twinmem_status twinmem_fortran_move(twinmem_migration migration, Argument given, twinmem_stream stream) {
  return catch_as_status([&] {
    Binding::with_fields([&](auto& fields) { convert_fields(given, fields); },
                         [&](Fields fields) { migration_from(migration).move(fields, stream_from(stream)); });
  });
}
}
