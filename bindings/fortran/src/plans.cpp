// Implements the Fortran calls that create and query plans. Fortran gives boxes by their bounds, and counts
// indices from 1.
#include <algorithm>
#include <map>

#include "fields.hpp"
#include "geometry.hpp"

using namespace twinmem;           // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;   // NOLINT(google-build-using-namespace)
using namespace twinmem::fortran;  // NOLINT(google-build-using-namespace)

namespace {

void require_axes_of(MPI_Comm comm, int axes) {
  int topology = MPI_UNDEFINED;
  int dimensions = 0;
  if (comm != MPI_COMM_NULL) MPI_Topo_test(comm, &topology);
  if (topology == MPI_CART) MPI_Cartdim_get(comm, &dimensions);
  if (dimensions > axes)
    throw Error(fmt::format("the communicator has {} axes, and the grid {}", dimensions, axes));
}

/// Reads a grid, and stores its number of axes and its ghost widths in `plan`.
mpi::Grid read_grid(DescribedPlan& plan, Argument cells, Argument ghost, Argument corners) {
  const mpi::Domain box = read_domain(cells, ghost, nullptr, corners);
  plan = {nullptr, box.axes, box.ghost};
  return {box.cells, box.ghost, box.corners};
}

/// Reads the neighbours' ranks. `MPI_PROC_NULL` has the same value in Fortran and C, so it needs no
/// conversion.
std::vector<mpi::Neighbours> read_neighbours(Argument neighbours, int axes) {
  if (extent_of(neighbours, 0) != 2 || std::cmp_not_equal(extent_of(neighbours, 1), axes))
    throw_error("'neighbours' needs the shape (2, {})", axes);
  const std::vector<int> ranks = read_array<int>(neighbours, "neighbours");
  std::vector<mpi::Neighbours> pairs;
  for (std::size_t i = 0; i < ranks.size(); i += 2) pairs.push_back({ranks[i], ranks[i + 1]});
  return pairs;
}

/// Holds the arguments of an `IndexPlan`, and the copies that the converted `Mesh` points into.
struct MeshArguments {
  Argument ids, owned, entries, send_ranks, send_entries, receive_ranks, receive_entries;
  std::vector<mpi::GlobalId> id_storage = {};
  std::array<std::map<int, std::vector<mpi::Index>>, 2> list_storage = {};

  Mesh convert() {
    const std::optional<std::size_t> own = read_scalar<std::size_t>(owned, "owned");
    const std::optional<std::size_t> all = read_scalar<std::size_t>(entries, "entries");
    const bool sends = send_ranks != nullptr || send_entries != nullptr;
    const bool receives = receive_ranks != nullptr || receive_entries != nullptr;
    id_storage = read_array<mpi::GlobalId>(ids, "ids");
    if (ids != nullptr && !all && !sends && !receives)
      return own ? Mesh(mpi::GhostIds{id_storage, *own}) : mpi::SharedIds{id_storage};
    if (ids == nullptr && own && !all && !receives)
      return mpi::SendsOnly{*own, lists(0, send_ranks, send_entries)};
    if (ids == nullptr && all && !own)
      return mpi::SendsAndReceives{*all, lists(0, send_ranks, send_entries),
                                   lists(1, receive_ranks, receive_entries)};
    throw Error(
        "a mesh is given by ids; by ids and owned; by owned and sends; or by entries, sends and receives");
  }

  std::vector<mpi::IndexList> lists(std::size_t which, Argument given_ranks, Argument given_entries) {
    const std::vector<int> ranks = read_array<int>(given_ranks, "ranks");
    const std::vector<int> indices = read_array<int>(given_entries, "entries");
    if (ranks.size() != indices.size())
      throw Error(fmt::format("{} ranks were given for {} entries", ranks.size(), indices.size()));
    for (std::size_t i = 0; i < ranks.size(); ++i)
      list_storage.at(which)[ranks[i]].push_back(to_zero_based(indices[i]));
    std::vector<mpi::IndexList> all;
    for (const auto& [rank, list] : list_storage.at(which)) all.push_back({rank, list});
    return all;
  }
};

/// Describes a box of cells, with the layout of `twinmem_cells` in twinmem_plans.f90.
struct Cells {
  std::array<int, 3> lower, upper;
};

Cells cells_of(const Box& box, const DescribedPlan& plan) {
  Cells cells = {};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    // A Cartesian communicator may have fewer axes than the grid, and then the others have no ghosts.
    cells.lower.at(axis) =
        static_cast<int>(box.first[axis]) + 1 - (box.extents[axis] == 1 ? 0 : plan.ghost.at(axis));
    cells.upper.at(axis) = cells.lower.at(axis) + static_cast<int>(box.count[axis]) - 1;
  }
  return cells;
}

}  // namespace

extern "C" {

twinmem_status twinmem_fortran_select_device(Argument comm) {
  return catch_as_status([&] { mpi::select_device(read_communicator(comm)); });
}

twinmem_status twinmem_fortran_ranks_report(Argument comm, twinmem_format format, const char** text) {
  return catch_as_status([&] { *text = format_report(mpi::report(read_communicator(comm)), format); });
}

twinmem_status twinmem_fortran_create_grid_plan(DescribedPlan* plan, Argument given_comm, Argument cells,
                                                Argument ghost, Argument corners, Argument neighbours,
                                                Argument transport, Argument timeout) {
  return catch_as_status([&] {
    MPI_Comm comm = read_communicator(given_comm);
    if (neighbours != nullptr) {
      return create_halo_plan(comm, &plan->handle, [&] {
        const mpi::Grid grid = read_grid(*plan, cells, ghost, corners);
        return std::tuple(grid, read_neighbours(neighbours, plan->axes),
                          read_plan_options(transport, timeout));
      });
    }
    create_halo_plan(comm, &plan->handle, [&] {
      const mpi::Grid grid = read_grid(*plan, cells, ghost, corners);
      require_axes_of(comm, plan->axes);
      return std::tuple(grid, read_plan_options(transport, timeout));
    });
  });
}

twinmem_status twinmem_fortran_arrange_ranks(Argument count, Argument cells, Argument ranks, Argument fixed,
                                             Argument ghost) {
  return catch_as_status([&] {
    const mpi::Domain domain = read_domain(cells, ghost);
    const std::array<int, 3> arranged = mpi::arrange_ranks(*read_scalar<int>(count, "count"), domain,
                                                           read_per_axis<int>(fixed, domain.axes, "fixed"));
    write_array(*ranks, std::span(arranged).first(extent_of(cells, 0)), "ranks");
  });
}

twinmem_status twinmem_fortran_decompose(Argument comm, Argument cells, Argument lower, Argument upper,
                                         Argument fixed, Argument ghost) {
  return catch_as_status([&] {
    const mpi::Domain domain = read_domain(cells, ghost);
    const mpi::Patch mine =
        mpi::decompose(read_communicator(comm), domain, read_per_axis<int>(fixed, domain.axes, "fixed"));
    Cells bounds = {};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      bounds.lower.at(axis) = mine.first.at(axis) + 1;
      bounds.upper.at(axis) = mine.first.at(axis) + mine.cells.at(axis);
    }
    write_array(*lower, std::span(bounds.lower).first(extent_of(cells, 0)), "lower");
    write_array(*upper, std::span(bounds.upper).first(extent_of(cells, 0)), "upper");
  });
}

twinmem_status twinmem_fortran_create_patch_plan(DescribedPlan* plan, Argument comm, Argument cells,
                                                 Argument ghost, Argument lower, Argument upper,
                                                 Argument periodic, Argument corners, Argument transport,
                                                 Argument timeout) {
  return catch_as_status([&] {
    create_patch_plan(read_communicator(comm), &plan->handle, [&] {
      const mpi::Domain domain = read_domain(cells, ghost, periodic, corners);
      *plan = {nullptr, domain.axes, domain.ghost};
      return std::tuple(domain, read_patches(plan->axes, lower, upper),
                        read_plan_options(transport, timeout));
    });
  });
}

twinmem_status twinmem_fortran_rebuild_patch_plan(const DescribedPlan* plan, Argument lower, Argument upper) {
  return catch_as_status(
      [&] { rebuild_patch_plan(plan->handle, [&] { return read_patches(plan->axes, lower, upper); }); });
}

twinmem_status twinmem_fortran_create_index_plan(DescribedPlan* plan, Argument comm, Argument ids,
                                                 Argument owned, Argument entries, Argument send_ranks,
                                                 Argument send_entries, Argument receive_ranks,
                                                 Argument receive_entries, Argument transport,
                                                 Argument timeout) {
  return catch_as_status([&] {
    MeshArguments mesh = {ids, owned, entries, send_ranks, send_entries, receive_ranks, receive_entries};
    create_index_plan(read_communicator(comm), &plan->handle,
                      [&] { return std::pair(mesh.convert(), read_plan_options(transport, timeout)); });
  });
}

twinmem_status twinmem_fortran_rebuild_index_plan(const DescribedPlan* plan, Argument ids, Argument owned,
                                                  Argument entries, Argument send_ranks,
                                                  Argument send_entries, Argument receive_ranks,
                                                  Argument receive_entries) {
  return catch_as_status([&] {
    MeshArguments mesh = {ids, owned, entries, send_ranks, send_entries, receive_ranks, receive_entries};
    rebuild_index_plan(plan->handle, [&] { return mesh.convert(); });
  });
}

twinmem_status twinmem_fortran_test_index_plan(const DescribedPlan* plan, Argument ids) {
  return catch_as_status([&] {
    auto& own = plan_as<mpi::IndexPlan>(plan->handle);
    own.self_test(
        convert_collectively(own, "self_test", [&] { return read_array<mpi::GlobalId>(ids, "ids"); }));
  });
}

/// Writes the plan's size to `total`, and the number of received entries to `count`. If `ranks` or `entries`
/// is present, it gets each received entry's sender or index.
twinmem_status twinmem_fortran_receive_lists(const DescribedPlan* plan, int* total, int* count, int* ranks,
                                             int* entries) {
  return catch_as_status([&] {
    const auto& own = plan_as<mpi::IndexPlan>(plan->handle);
    *total = static_cast<int>(own.size());
    *count = 0;
    for (const auto& [rank, indices] : own.receives()) {
      for (const mpi::Index index : indices) {
        if (ranks != nullptr) ranks[*count] = rank;
        if (entries != nullptr) entries[*count] = index + 1;
        ++*count;
      }
    }
  });
}

/// Writes the interior box and then the boxes of the shell to `boxes`, and adds their number to `count`.
twinmem_status twinmem_fortran_interior_and_shell(const DescribedPlan* plan, Argument given_depth,
                                                  Argument patch, Cells* boxes, int* count) {
  return catch_as_status([&] {
    const std::optional<int> depth = read_scalar<int>(given_depth, "depth");
    const auto append_boxes = [&](const auto& own, auto... which) {
      boxes[(*count)++] = cells_of(own.interior(which..., depth), *plan);
      for (const Box& box : own.shell(which..., depth)) boxes[(*count)++] = cells_of(box, *plan);
    };
    const std::optional<std::size_t> number = read_scalar<std::size_t>(patch, "patch");
    if (number == 0U) throw Error("twinmem: patches count from 1");
    number ? append_boxes(plan_as<mpi::PatchPlan>(plan->handle), *number - 1)
           : append_boxes(plan_as<mpi::HaloPlan>(plan->handle));
  });
}
}
