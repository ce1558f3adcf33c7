#include <algorithm>
#include <vector>

#include "mpi_objects.hpp"
#include "services/boxes.hpp"

namespace {

namespace mpi = twinmem::mpi;

using twinmem::detail::enumerator;
using twinmem::detail::for_c;
using twinmem::detail::plan_from;
using twinmem::detail::required;

mpi::Grid grid_from(const twinmem_grid* given) {
  const twinmem_grid& grid = required(given, "grid");
  return {std::to_array(grid.cells), std::to_array(grid.ghost), grid.faces_only == 0};
}

mpi::PlanOptions plan_options_from(const twinmem_plan_options* given) {
  mpi::PlanOptions options;
  if (given == nullptr) return options;
  const int transport = enumerator(given->transport, int{TWINMEM_TRANSPORT_NCCL}, "twinmem_transport");
  if (transport != TWINMEM_TRANSPORT_DEFAULT)
    options.transport = static_cast<twinmem::Transport>(transport - 1);
  if (given->timeout != 0) options.timeout.emplace(given->timeout);
  return options;
}

mpi::Field field_from(const twinmem_field* fields, std::size_t position) {
  using twinmem::detail::Scalar;
  const twinmem_field& field = (&required(fields, "fields"))[position];
  mpi::detail::FieldSpec spec = {
      field.data,
      field.element_bytes,
      enumerator(field.scalar, Scalar::UInt64, "twinmem_scalar"),
      enumerator(field.centring, mpi::Centring::Vertex, "twinmem_centring"),
      std::max<std::size_t>(field.components, 1),
      enumerator(field.component_axis, mpi::ComponentAxis::Last, "twinmem_component_axis")};
  if (spec.element_bytes == 0 || (spec.scalar != Scalar::Opaque &&
                                  spec.element_bytes % twinmem::detail::scalar_bytes(spec.scalar) != 0)) {
    throw twinmem::Error(
        fmt::format("twinmem: field {}: element_bytes is {}, which is not a whole number of its scalars",
                    position, spec.element_bytes));
  }
  if (field.pitch != 0) spec.pitch_bytes = field.pitch;
  if (std::ranges::count(field.strides, 0U) != 4) spec.strides = std::to_array(field.strides);
  return mpi::Field(spec);
}

void run_exchange(twinmem_halo_plan plan, const twinmem_field* fields, std::size_t count,
                  const twinmem_exchange_options* options, twinmem_exchange* begun) {
  twinmem::detail::exchange_for_c(
      plan, count, [=](std::size_t i) { return field_from(fields, i); }, options, begun);
}

std::vector<mpi::Neighbours> neighbours_from(const int* neighbours, int axes) {
  if (axes < 1 || axes > 3)
    throw twinmem::Error(fmt::format("twinmem: a grid has 1 to 3 axes, not {}", axes));
  const std::span ranks(&required(neighbours, "neighbours"), 2 * static_cast<std::size_t>(axes));
  std::vector<mpi::Neighbours> pairs;
  for (std::size_t i = 0; i < ranks.size(); i += 2) pairs.push_back({ranks[i], ranks[i + 1]});
  return pairs;
}

/// With no `axes`, the communicator is Cartesian.
twinmem_status create_plan(MPI_Comm comm, const twinmem_grid* given_grid, const int* neighbours,
                           std::optional<int> axes, const twinmem_plan_options* given_options,
                           twinmem_halo_plan* plan) {
  return for_c([&] {
    mpi::Grid grid;
    mpi::PlanOptions options;
    std::vector<mpi::Neighbours> pairs;
    std::unique_ptr<twinmem_halo_plan_object> object;
    twinmem::detail::before_making_plan(comm, [&] {
      required(plan, "plan");
      if (axes) pairs = neighbours_from(neighbours, *axes);
      grid = grid_from(given_grid);
      options = plan_options_from(given_options);
      object = std::make_unique<twinmem_halo_plan_object>();
    });
    axes ? object->made.emplace(comm, grid, pairs, options) : object->made.emplace(comm, grid, options);
    *plan = object.release();
  });
}

twinmem_box box_for_c(const twinmem::Box& box) {
  twinmem_box converted = {};
  std::ranges::copy(box.extents, std::begin(converted.extents));
  std::ranges::copy(box.first, std::begin(converted.first));
  std::ranges::copy(box.count, std::begin(converted.count));
  return converted;
}

template <class Post>
twinmem_status post(twinmem_request* request, const Post& posted) {
  return for_c([&] {
    twinmem_request& result = required(request, "request");
    auto object = std::make_unique<twinmem_request_object>();
    *object = posted();
    result = object.release();
  });
}

/// Takes the object from the caller's handle.
template <class Object>
std::unique_ptr<Object> taken(Object** handle, std::string_view name) {
  return std::unique_ptr<Object>(std::exchange(required(handle, name), nullptr));
}

void deliver(const MPI_Status& from, MPI_Status* status) {
  if (status != nullptr && status != MPI_STATUS_IGNORE) *status = from;
}

}  // namespace

twinmem_status twinmem_select_device(MPI_Comm comm, int* device) {
  return for_c([&] {
    const int selected = mpi::select_device(comm);
    if (device != nullptr) *device = selected;
  });
}

twinmem_status twinmem_isend(const void* buffer, size_t count, MPI_Datatype type, int to, int tag,
                             MPI_Comm comm, twinmem_stream stream, twinmem_request* request) {
  return post(request, [&] { return mpi::isend(buffer, count, type, to, tag, comm, stream); });
}

twinmem_status twinmem_irecv(void* buffer, size_t count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                             twinmem_stream stream, twinmem_request* request) {
  return post(request, [&] { return mpi::irecv(buffer, count, type, from, tag, comm, stream); });
}

twinmem_status twinmem_request_wait(twinmem_request* request, MPI_Status* status) {
  return for_c([&] {
    if (const auto object = taken(request, "request")) deliver(object->wait(), status);
  });
}

twinmem_status twinmem_request_test(twinmem_request* request, int* done, MPI_Status* status) {
  return for_c([&] {
    required(done, "done") = 1;
    auto object = taken(request, "request");
    if (!object) return;
    if (const std::optional<MPI_Status> finished = object->test()) return deliver(*finished, status);
    *done = 0;
    *request = object.release();
  });
}

twinmem_status twinmem_halo_plan_create(MPI_Comm cartesian, const twinmem_grid* grid,
                                        const twinmem_plan_options* options, twinmem_halo_plan* plan) {
  return create_plan(cartesian, grid, nullptr, std::nullopt, options, plan);
}

twinmem_status twinmem_halo_plan_create_with_neighbours(MPI_Comm comm, const twinmem_grid* grid,
                                                        const int* neighbours, int axes,
                                                        const twinmem_plan_options* options,
                                                        twinmem_halo_plan* plan) {
  return create_plan(comm, grid, neighbours, axes, options, plan);
}

void twinmem_halo_plan_destroy(twinmem_halo_plan* plan) {
  if (plan != nullptr) delete std::exchange(*plan, nullptr);
}

twinmem_status twinmem_halo_plan_self_test(twinmem_halo_plan plan) {
  return for_c([&] { plan_from(plan).self_test(); });
}

twinmem_status twinmem_halo_plan_interior(twinmem_halo_plan plan, int depth, twinmem_box* interior) {
  return for_c([&] { required(interior, "interior") = box_for_c(plan_from(plan).interior(depth)); });
}

twinmem_status twinmem_halo_plan_shell(twinmem_halo_plan plan, int depth, twinmem_box shell[6],
                                       size_t* count) {
  return for_c([&] {
    const std::vector<twinmem::Box> boxes = plan_from(plan).shell(depth);
    std::ranges::transform(boxes, &required(shell, "shell"), box_for_c);
    required(count, "count") = boxes.size();
  });
}

twinmem_status twinmem_halo_exchange(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                     const twinmem_exchange_options* options) {
  return for_c([&] { run_exchange(plan, fields, count, options, nullptr); });
}

twinmem_status twinmem_halo_begin(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                  const twinmem_exchange_options* options, twinmem_exchange* exchange) {
  return for_c([&] { run_exchange(plan, fields, count, options, &required(exchange, "exchange")); });
}

twinmem_status twinmem_halo_progress(twinmem_exchange exchange, int* done) {
  return for_c([&] {
    const bool arrived = exchange == nullptr || exchange->progress();
    if (done != nullptr) *done = arrived ? 1 : 0;
  });
}

twinmem_status twinmem_halo_end(twinmem_exchange* exchange) {
  return for_c([&] {
    if (const auto object = taken(exchange, "exchange")) object->end();
  });
}
