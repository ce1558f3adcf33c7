// Plans, from Fortran's arrays of bounds and its indices that count from 1.
#include <algorithm>
#include <climits>
#include <map>

#include "fields.hpp"

using namespace twinmem;           // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;   // NOLINT(google-build-using-namespace)
using namespace twinmem::fortran;  // NOLINT(google-build-using-namespace)

namespace {

template <class T>
std::array<T, 3> per_axis(Argument given, std::size_t axes, std::string_view name, T unused = {}) {
  std::vector<T> values = array_in<T>(given, name);
  if (axes < 1 || axes > 3 || (given != nullptr && values.size() != axes))
    throw Error("cells, ghost and neighbours have one entry, or pair, for each of 1 to 3 axes");
  values.resize(3, unused);
  return {values[0], values[1], values[2]};
}

/// The least `int` stays, to be refused as it is.
int from_zero(int index) { return index == INT_MIN ? index : index - 1; }

void require_axes_of(MPI_Comm comm, int axes) {
  int topology = MPI_UNDEFINED;
  int dimensions = 0;
  if (comm != MPI_COMM_NULL) MPI_Topo_test(comm, &topology);
  if (topology == MPI_CART) MPI_Cartdim_get(comm, &dimensions);
  if (dimensions > axes)
    throw Error(fmt::format("the communicator has {} axes, and the grid {}", dimensions, axes));
}

/// Also notes the axes and the ghosts in the plan.
mpi::Grid grid_in(DescribedPlan& plan, Argument cells, Argument ghost, Argument corners) {
  const std::size_t axes = extent_of(cells, 0);
  const mpi::Grid grid = {per_axis(cells, axes, "cells", 1), per_axis<int>(ghost, axes, "ghost"),
                          scalar_in<bool>(corners, "corners").value_or(true)};
  plan = {nullptr, static_cast<int>(axes), grid.ghost};
  return grid;
}

/// Fortran's `MPI_PROC_NULL` is C's.
std::vector<mpi::Neighbours> neighbours_in(Argument neighbours, int axes) {
  if (extent_of(neighbours, 0) != 2 || std::cmp_not_equal(extent_of(neighbours, 1), axes))
    throw Error("cells, ghost and neighbours have one entry, or pair, for each of 1 to 3 axes");
  const std::vector<int> ranks = array_in<int>(neighbours, "neighbours");
  std::vector<mpi::Neighbours> pairs;
  for (std::size_t i = 0; i < ranks.size(); i += 2) pairs.push_back({ranks[i], ranks[i + 1]});
  return pairs;
}

std::vector<mpi::Patch> patches_in(const DescribedPlan& plan, Argument lower, Argument upper) {
  const auto axes = static_cast<std::size_t>(plan.axes);
  const std::vector<int> firsts = array_in<int>(lower, "lower");
  const std::vector<int> lasts = array_in<int>(upper, "upper");
  if (extent_of(lower, 0) != axes || extent_of(upper, 0) != axes || firsts.size() != lasts.size())
    throw Error(fmt::format("lower and upper have the shape ({}, patches)", axes));
  std::vector<mpi::Patch> patches(extent_of(lower, 1));
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    patches[i / axes].first.at(i % axes) = from_zero(firsts[i]);
    patches[i / axes].cells.at(i % axes) =
        static_cast<int>(std::clamp<std::int64_t>(std::int64_t{lasts[i]} - firsts[i] + 1, 0, INT_MAX));
  }
  return patches;
}

/// The arguments of an `IndexPlan`, and the copies that its lists point into.
struct MeshArguments {
  Argument ids, owned, entries, send_ranks, send_entries, receive_ranks, receive_entries;
  std::vector<mpi::GlobalId> kept_ids = {};
  std::array<std::map<int, std::vector<mpi::Index>>, 2> kept_lists = {};

  Mesh convert() {
    const std::optional<std::size_t> own = scalar_in<std::size_t>(owned, "owned");
    const std::optional<std::size_t> all = scalar_in<std::size_t>(entries, "entries");
    const bool sends = send_ranks != nullptr || send_entries != nullptr;
    const bool receives = receive_ranks != nullptr || receive_entries != nullptr;
    kept_ids = array_in<mpi::GlobalId>(ids, "ids");
    if (ids != nullptr && !all && !sends && !receives)
      return own ? Mesh(mpi::GhostIds{kept_ids, *own}) : mpi::SharedIds{kept_ids};
    if (ids == nullptr && own && !all && !receives)
      return mpi::SendsOnly{*own, lists(0, send_ranks, send_entries)};
    if (ids == nullptr && all && !own)
      return mpi::SendsAndReceives{*all, lists(0, send_ranks, send_entries),
                                   lists(1, receive_ranks, receive_entries)};
    throw Error(
        "a mesh is given by ids; by ids and owned; by owned and sends; or by entries, sends and receives");
  }

  std::vector<mpi::IndexList> lists(std::size_t which, Argument given_ranks, Argument given_entries) {
    const std::vector<int> ranks = array_in<int>(given_ranks, "ranks");
    const std::vector<int> indices = array_in<int>(given_entries, "entries");
    if (ranks.size() != indices.size())
      throw Error(fmt::format("{} ranks were given for {} entries", ranks.size(), indices.size()));
    for (std::size_t i = 0; i < ranks.size(); ++i)
      kept_lists.at(which)[ranks[i]].push_back(from_zero(indices[i]));
    std::vector<mpi::IndexList> all;
    for (const auto& [rank, list] : kept_lists.at(which)) all.push_back({rank, list});
    return all;
  }
};

/// As `twinmem_cells` in the module.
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
  return for_c([&] { mpi::select_device(communicator_in(comm)); });
}

twinmem_status twinmem_fortran_ranks_report(Argument comm, twinmem_format format, const char** text) {
  return for_c([&] { *text = report_for_c(mpi::report(communicator_in(comm)), format); });
}

twinmem_status twinmem_fortran_create_grid_plan(DescribedPlan* plan, Argument given_comm, Argument cells,
                                                Argument ghost, Argument corners, Argument neighbours,
                                                Argument transport, Argument timeout) {
  return for_c([&] {
    MPI_Comm comm = communicator_in(given_comm);
    if (neighbours != nullptr) {
      return create_plan<mpi::HaloPlan>(comm, "HaloPlan", &plan->handle, [&] {
        const mpi::Grid grid = grid_in(*plan, cells, ghost, corners);
        return std::tuple(grid, neighbours_in(neighbours, plan->axes), plan_options_in(transport, timeout));
      });
    }
    create_plan<mpi::HaloPlan>(comm, "HaloPlan", &plan->handle, [&] {
      const mpi::Grid grid = grid_in(*plan, cells, ghost, corners);
      require_axes_of(comm, plan->axes);
      return std::tuple(grid, plan_options_in(transport, timeout));
    });
  });
}

twinmem_status twinmem_fortran_create_patch_plan(DescribedPlan* plan, Argument comm, Argument cells,
                                                 Argument ghost, Argument lower, Argument upper,
                                                 Argument periodic, Argument corners, Argument transport,
                                                 Argument timeout) {
  return for_c([&] {
    create_plan<mpi::PatchPlan>(communicator_in(comm), "PatchPlan", &plan->handle, [&] {
      const mpi::Grid grid = grid_in(*plan, cells, ghost, corners);
      if (periodic != nullptr && extent_of(periodic, 0) != extent_of(cells, 0))
        throw Error("periodic has one entry for each axis");
      const mpi::Domain domain = {plan->axes, grid.cells, grid.ghost,
                                  per_axis<bool>(periodic, extent_of(cells, 0), "periodic"), grid.corners};
      return std::tuple(domain, patches_in(*plan, lower, upper), plan_options_in(transport, timeout));
    });
  });
}

twinmem_status twinmem_fortran_rebuild_patch_plan(const DescribedPlan* plan, Argument lower, Argument upper) {
  return for_c([&] {
    auto& own = plan_as<mpi::PatchPlan>(plan->handle);
    own.rebuild(converted_together(own, "PatchPlan", [&] { return patches_in(*plan, lower, upper); }));
  });
}

twinmem_status twinmem_fortran_create_index_plan(DescribedPlan* plan, Argument comm, Argument ids,
                                                 Argument owned, Argument entries, Argument send_ranks,
                                                 Argument send_entries, Argument receive_ranks,
                                                 Argument receive_entries, Argument transport,
                                                 Argument timeout) {
  return for_c([&] {
    MeshArguments mesh = {ids, owned, entries, send_ranks, send_entries, receive_ranks, receive_entries};
    create_index_plan(communicator_in(comm), &plan->handle,
                      [&] { return std::pair(mesh.convert(), plan_options_in(transport, timeout)); });
  });
}

twinmem_status twinmem_fortran_rebuild_index_plan(const DescribedPlan* plan, Argument ids, Argument owned,
                                                  Argument entries, Argument send_ranks,
                                                  Argument send_entries, Argument receive_ranks,
                                                  Argument receive_entries) {
  return for_c([&] {
    MeshArguments mesh = {ids, owned, entries, send_ranks, send_entries, receive_ranks, receive_entries};
    auto& own = plan_as<mpi::IndexPlan>(plan->handle);
    std::visit([&](const auto& form) { own.rebuild(form); },
               converted_together(own, "IndexPlan", [&] { return mesh.convert(); }));
  });
}

twinmem_status twinmem_fortran_test_index_plan(const DescribedPlan* plan, Argument ids) {
  return for_c([&] {
    auto& own = plan_as<mpi::IndexPlan>(plan->handle);
    own.self_test(converted_together(own, "self_test", [&] { return array_in<mpi::GlobalId>(ids, "ids"); }));
  });
}

/// Either list may be null.
twinmem_status twinmem_fortran_arrivals(const DescribedPlan* plan, int* total, int* count, int* ranks,
                                        int* entries) {
  return for_c([&] {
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

/// The interior, and then the shell.
twinmem_status twinmem_fortran_cells(const DescribedPlan* plan, Argument given_depth, Argument patch,
                                     Cells* boxes, int* count) {
  return for_c([&] {
    const std::optional<int> depth = scalar_in<int>(given_depth, "depth");
    const auto give = [&](const auto& own, auto... which) {
      boxes[(*count)++] = cells_of(own.interior(which..., depth), *plan);
      for (const Box& box : own.shell(which..., depth)) boxes[(*count)++] = cells_of(box, *plan);
    };
    const std::optional<std::size_t> number = scalar_in<std::size_t>(patch, "patch");
    if (number == 0U) throw Error("twinmem: patches count from 1");
    number ? give(plan_as<mpi::PatchPlan>(plan->handle), *number - 1)
           : give(plan_as<mpi::HaloPlan>(plan->handle));
  });
}
}
