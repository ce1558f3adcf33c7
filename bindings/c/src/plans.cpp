// Making plans, and asking about them.
#include <algorithm>
#include <vector>

#include "mpi_objects.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

mpi::Grid grid_from(const twinmem_grid* given) {
  const twinmem_grid& grid = required(given, "grid");
  return {std::to_array(grid.cells), std::to_array(grid.ghost), grid.faces_only == 0};
}

std::vector<mpi::Neighbours> neighbours_from(const int* neighbours, int axes) {
  if (axes < 1 || axes > 3) throw Error(fmt::format("twinmem: a grid has 1 to 3 axes, not {}", axes));
  const std::span ranks(&required(neighbours, "neighbours"), 2 * static_cast<std::size_t>(axes));
  std::vector<mpi::Neighbours> pairs;
  for (std::size_t i = 0; i < ranks.size(); i += 2) pairs.push_back({ranks[i], ranks[i + 1]});
  return pairs;
}

mpi::Domain domain_from(const twinmem_domain* given) {
  const auto& [axes, cells, ghost, periodic, faces_only] = required(given, "domain");
  return {axes,
          std::to_array(cells),
          std::to_array(ghost),
          {periodic[0] != 0, periodic[1] != 0, periodic[2] != 0},
          faces_only == 0};
}

std::vector<mpi::Patch> patches_from(const twinmem_patch* mine, std::size_t count) {
  std::vector<mpi::Patch> patches;
  for (const auto& [first, cells] : required(mine, count, "mine"))
    patches.push_back({std::to_array(first), std::to_array(cells)});
  return patches;
}

std::vector<mpi::IndexList> lists_from(const twinmem_index_list* given, std::size_t count) {
  std::vector<mpi::IndexList> lists;
  for (const twinmem_index_list& list : required(given, count, "sends or receives"))
    lists.push_back({list.rank, required(list.indices, list.count, "indices")});
  return lists;
}

Mesh mesh_from(const twinmem_mesh* given) {
  const twinmem_mesh& mesh = required(given, "mesh");
  switch (enumerator(mesh.form, int{TWINMEM_SHARED_IDS}, "twinmem_mesh_form")) {
    case TWINMEM_SENDS_AND_RECEIVES:
      return mpi::SendsAndReceives{mesh.size, lists_from(mesh.sends, mesh.send_count),
                                   lists_from(mesh.receives, mesh.receive_count)};
    case TWINMEM_SENDS_ONLY:
      return mpi::SendsOnly{mesh.owned, lists_from(mesh.sends, mesh.send_count)};
    case TWINMEM_GHOST_IDS:
      return mpi::GhostIds{required(mesh.ids, mesh.size, "ids"), mesh.owned};
    default:
      return mpi::SharedIds{required(mesh.ids, mesh.size, "ids")};
  }
}

twinmem_box box_for_c(const Box& box) {
  twinmem_box converted = {};
  std::ranges::copy(box.extents, std::begin(converted.extents));
  std::ranges::copy(box.first, std::begin(converted.first));
  std::ranges::copy(box.count, std::begin(converted.count));
  return converted;
}

void give_shell(const std::vector<Box>& boxes, twinmem_box* shell, std::size_t* count) {
  std::ranges::transform(boxes, &required(shell, "shell"), box_for_c);
  required(count, "count") = boxes.size();
}

}  // namespace

twinmem_status twinmem_halo_plan_create(MPI_Comm cartesian, const twinmem_grid* grid,
                                        const twinmem_plan_options* options, twinmem_halo_plan* plan) {
  return for_c([&] {
    create_plan<mpi::HaloPlan>(cartesian, "HaloPlan", plan,
                               [&] { return std::tuple(grid_from(grid), plan_options_from(options)); });
  });
}

twinmem_status twinmem_halo_plan_create_with_neighbours(MPI_Comm comm, const twinmem_grid* grid,
                                                        const int* neighbours, int axes,
                                                        const twinmem_plan_options* options,
                                                        twinmem_halo_plan* plan) {
  return for_c([&] {
    create_plan<mpi::HaloPlan>(comm, "HaloPlan", plan, [&] {
      return std::tuple(grid_from(grid), neighbours_from(neighbours, axes), plan_options_from(options));
    });
  });
}

void twinmem_halo_plan_destroy(twinmem_halo_plan* plan) { destroy(plan); }

twinmem_status twinmem_halo_plan_explain(twinmem_halo_plan plan, const char** text) {
  return for_c([&] { required(text, "text") = text_for_c(required(plan, "plan").plan->explain()); });
}

twinmem_status twinmem_halo_plan_self_test(twinmem_halo_plan plan) {
  return for_c([&] {
    auto* const patches = std::get_if<mpi::PatchPlan>(&required(plan, "plan").made);
    patches != nullptr ? patches->self_test() : plan_as<mpi::HaloPlan>(plan).self_test();
  });
}

twinmem_status twinmem_halo_plan_interior(twinmem_halo_plan plan, int depth, twinmem_box* interior) {
  return for_c(
      [&] { required(interior, "interior") = box_for_c(plan_as<mpi::HaloPlan>(plan).interior(depth)); });
}

twinmem_status twinmem_halo_plan_shell(twinmem_halo_plan plan, int depth, twinmem_box shell[6],
                                       size_t* count) {
  return for_c([&] { give_shell(plan_as<mpi::HaloPlan>(plan).shell(depth), shell, count); });
}

twinmem_status twinmem_patch_plan_create(MPI_Comm comm, const twinmem_domain* domain,
                                         const twinmem_patch* mine, size_t count,
                                         const twinmem_plan_options* options, twinmem_halo_plan* plan) {
  return for_c([&] {
    create_plan<mpi::PatchPlan>(comm, "PatchPlan", plan, [&] {
      return std::tuple(domain_from(domain), patches_from(mine, count), plan_options_from(options));
    });
  });
}

twinmem_status twinmem_patch_plan_rebuild(twinmem_halo_plan plan, const twinmem_patch* mine, size_t count) {
  return for_c([&] {
    auto& own = plan_as<mpi::PatchPlan>(plan);
    own.rebuild(converted_together(own, "PatchPlan", [&] { return patches_from(mine, count); }));
  });
}

twinmem_status twinmem_patch_plan_interior(twinmem_halo_plan plan, size_t patch, int depth,
                                           twinmem_box* interior) {
  return for_c([&] {
    required(interior, "interior") = box_for_c(plan_as<mpi::PatchPlan>(plan).interior(patch, depth));
  });
}

twinmem_status twinmem_patch_plan_shell(twinmem_halo_plan plan, size_t patch, int depth, twinmem_box shell[6],
                                        size_t* count) {
  return for_c([&] { give_shell(plan_as<mpi::PatchPlan>(plan).shell(patch, depth), shell, count); });
}

twinmem_status twinmem_index_plan_create(MPI_Comm comm, const twinmem_mesh* mesh,
                                         const twinmem_plan_options* options, twinmem_halo_plan* plan) {
  return for_c([&] {
    create_index_plan(comm, plan, [&] { return std::pair(mesh_from(mesh), plan_options_from(options)); });
  });
}

twinmem_status twinmem_index_plan_rebuild(twinmem_halo_plan plan, const twinmem_mesh* mesh) {
  return for_c([&] {
    auto& own = plan_as<mpi::IndexPlan>(plan);
    std::visit([&](const auto& form) { own.rebuild(form); },
               converted_together(own, "IndexPlan", [&] { return mesh_from(mesh); }));
  });
}

twinmem_status twinmem_index_plan_lists(twinmem_halo_plan plan, twinmem_mesh* lists) {
  return for_c([&] {
    const auto& own = plan_as<mpi::IndexPlan>(plan);
    std::vector<twinmem_index_list>& all = plan->lists;
    const auto add = [&](const std::vector<mpi::IndexList>& more) {
      for (const auto& [rank, indices] : more) all.push_back({rank, indices.data(), indices.size()});
      return more.size();
    };
    all.clear();
    const std::size_t sends = add(own.sends());
    const std::size_t receives = add(own.receives());
    required(lists, "lists") = {TWINMEM_SENDS_AND_RECEIVES, own.size(), 0, nullptr, all.data(), sends,
                                all.data() + sends,         receives};
  });
}

twinmem_status twinmem_index_plan_self_test(twinmem_halo_plan plan, const int64_t* ids, size_t count) {
  return for_c([&] { plan_as<mpi::IndexPlan>(plan).self_test({ids, count}); });
}
