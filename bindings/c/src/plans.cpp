// Implements the C calls that create, rebuild and query plans.
#include <algorithm>
#include <vector>

#include "mpi_arguments.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

mpi::Grid grid_from(const twinmem_grid* given) {
  const twinmem_grid& grid = not_null(given, "grid");
  return {std::to_array(grid.cells), std::to_array(grid.ghost), grid.faces_only == 0};
}

std::vector<mpi::Neighbours> neighbours_from(const int* neighbours, int axes) {
  if (axes < 1 || axes > 3) throw Error(fmt::format("twinmem: a grid has 1 to 3 axes, not {}", axes));
  const std::span ranks(&not_null(neighbours, "neighbours"), 2 * static_cast<std::size_t>(axes));
  std::vector<mpi::Neighbours> pairs;
  for (std::size_t i = 0; i < ranks.size(); i += 2) pairs.push_back({ranks[i], ranks[i + 1]});
  return pairs;
}

std::array<int, 3> fixed_ranks_from(const int* fixed) {
  return fixed == nullptr ? std::array<int, 3>{} : std::array{fixed[0], fixed[1], fixed[2]};
}

std::vector<mpi::IndexList> lists_from(const twinmem_index_list* given, std::size_t count) {
  std::vector<mpi::IndexList> lists;
  for (const twinmem_index_list& list : not_null(given, count, "sends or receives"))
    lists.push_back({list.rank, not_null(list.indices, list.count, "indices")});
  return lists;
}

Mesh mesh_from(const twinmem_mesh* given) {
  const twinmem_mesh& mesh = not_null(given, "mesh");
  switch (from_c(mesh.form)) {
    case TWINMEM_SENDS_AND_RECEIVES:
      return mpi::SendsAndReceives{mesh.size, lists_from(mesh.sends, mesh.send_count),
                                   lists_from(mesh.receives, mesh.receive_count)};
    case TWINMEM_SENDS_ONLY:
      return mpi::SendsOnly{mesh.owned, lists_from(mesh.sends, mesh.send_count)};
    case TWINMEM_GHOST_IDS:
      return mpi::GhostIds{not_null(mesh.ids, mesh.size, "ids"), mesh.owned};
    default:
      return mpi::SharedIds{not_null(mesh.ids, mesh.size, "ids")};
  }
}

twinmem_box to_c_box(const Box& box) {
  twinmem_box converted = {};
  std::ranges::copy(box.extents, std::begin(converted.extents));
  std::ranges::copy(box.first, std::begin(converted.first));
  std::ranges::copy(box.count, std::begin(converted.count));
  return converted;
}

void write_shell(const std::vector<Box>& boxes, twinmem_box* shell, std::size_t* count) {
  std::ranges::transform(boxes, &not_null(shell, "shell"), to_c_box);
  not_null(count, "count") = boxes.size();
}

}  // namespace

void twinmem_halo_plan_object::self_test() {
  auto* const patches = std::get_if<mpi::PatchPlan>(&plan);
  patches != nullptr ? patches->self_test() : plan_as<mpi::HaloPlan>(this).self_test();
}

twinmem_status twinmem_halo_plan_create(MPI_Comm cartesian, const twinmem_grid* grid,
                                        const twinmem_plan_options* options, twinmem_halo_plan* plan) {
  return catch_as_status([&] {
    create_halo_plan(cartesian, plan,
                     [&] { return std::tuple(grid_from(grid), plan_options_from(options)); });
  });
}

twinmem_status twinmem_halo_plan_create_with_neighbours(MPI_Comm comm, const twinmem_grid* grid,
                                                        const int* neighbours, int axes,
                                                        const twinmem_plan_options* options,
                                                        twinmem_halo_plan* plan) {
  return catch_as_status([&] {
    create_halo_plan(comm, plan, [&] {
      return std::tuple(grid_from(grid), neighbours_from(neighbours, axes), plan_options_from(options));
    });
  });
}

// BEGIN GENERATED c_definitions halo_plan

void twinmem_halo_plan_destroy(twinmem_halo_plan* plan) { destroy_handle(plan); }

twinmem_status twinmem_halo_plan_explain(twinmem_halo_plan plan, const char** text) {
  return catch_as_status([&] { not_null(text, "text") = store_c_string(not_null(plan, "plan").explain()); });
}

twinmem_status twinmem_halo_plan_self_test(twinmem_halo_plan plan) {
  return catch_as_status([&] { not_null(plan, "plan").self_test(); });
}

// END GENERATED

twinmem_status twinmem_halo_plan_interior(twinmem_halo_plan plan, int depth, twinmem_box* interior) {
  return catch_as_status(
      [&] { not_null(interior, "interior") = to_c_box(plan_as<mpi::HaloPlan>(plan).interior(depth)); });
}

twinmem_status twinmem_halo_plan_shell(twinmem_halo_plan plan, int depth, twinmem_box shell[6],
                                       size_t* count) {
  return catch_as_status([&] { write_shell(plan_as<mpi::HaloPlan>(plan).shell(depth), shell, count); });
}

twinmem_status twinmem_arrange_ranks(int count, const twinmem_domain* domain, const int fixed[3],
                                     int ranks[3]) {
  return catch_as_status([&] {
    std::ranges::copy(mpi::arrange_ranks(count, domain_from(domain), fixed_ranks_from(fixed)),
                      &not_null(ranks, "ranks"));
  });
}

twinmem_status twinmem_decompose(MPI_Comm comm, const twinmem_domain* domain, const int fixed[3],
                                 twinmem_patch* mine) {
  return catch_as_status([&] {
    const auto [first, cells] = mpi::decompose(comm, domain_from(domain), fixed_ranks_from(fixed));
    not_null(mine, "mine") = {{first[0], first[1], first[2]}, {cells[0], cells[1], cells[2]}};
  });
}

twinmem_status twinmem_patch_plan_create(MPI_Comm comm, const twinmem_domain* domain,
                                         const twinmem_patch* mine, size_t count,
                                         const twinmem_plan_options* options, twinmem_halo_plan* plan) {
  return catch_as_status([&] {
    create_patch_plan(comm, plan, [&] {
      return std::tuple(domain_from(domain), patches_from(mine, count, "mine"), plan_options_from(options));
    });
  });
}

twinmem_status twinmem_patch_plan_rebuild(twinmem_halo_plan plan, const twinmem_patch* mine, size_t count) {
  return catch_as_status(
      [&] { rebuild_patch_plan(plan, [&] { return patches_from(mine, count, "mine"); }); });
}

twinmem_status twinmem_patch_plan_interior(twinmem_halo_plan plan, size_t patch, int depth,
                                           twinmem_box* interior) {
  return catch_as_status([&] {
    not_null(interior, "interior") = to_c_box(plan_as<mpi::PatchPlan>(plan).interior(patch, depth));
  });
}

twinmem_status twinmem_patch_plan_shell(twinmem_halo_plan plan, size_t patch, int depth, twinmem_box shell[6],
                                        size_t* count) {
  return catch_as_status(
      [&] { write_shell(plan_as<mpi::PatchPlan>(plan).shell(patch, depth), shell, count); });
}

twinmem_status twinmem_index_plan_create(MPI_Comm comm, const twinmem_mesh* mesh,
                                         const twinmem_plan_options* options, twinmem_halo_plan* plan) {
  return catch_as_status([&] {
    create_index_plan(comm, plan, [&] { return std::pair(mesh_from(mesh), plan_options_from(options)); });
  });
}

twinmem_status twinmem_index_plan_rebuild(twinmem_halo_plan plan, const twinmem_mesh* mesh) {
  return catch_as_status([&] { rebuild_index_plan(plan, [&] { return mesh_from(mesh); }); });
}

twinmem_status twinmem_index_plan_lists(twinmem_halo_plan plan, twinmem_mesh* lists) {
  return catch_as_status([&] {
    const auto& own = plan_as<mpi::IndexPlan>(plan);
    std::vector<twinmem_index_list>& all = plan->lists;
    const auto add = [&](const std::vector<mpi::IndexList>& more) {
      for (const auto& [rank, indices] : more) all.push_back({rank, indices.data(), indices.size()});
      return more.size();
    };
    all.clear();
    const std::size_t sends = add(own.sends());
    const std::size_t receives = add(own.receives());
    not_null(lists, "lists") = {TWINMEM_SENDS_AND_RECEIVES, own.size(), 0, nullptr, all.data(), sends,
                                all.data() + sends,         receives};
  });
}

twinmem_status twinmem_index_plan_self_test(twinmem_halo_plan plan, const int64_t* ids, size_t count) {
  return catch_as_status([&] { plan_as<mpi::IndexPlan>(plan).self_test({ids, count}); });
}
