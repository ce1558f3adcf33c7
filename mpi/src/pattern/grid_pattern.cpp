#include "pattern/grid_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "pattern/grid_packing.hpp"
#include "pattern/halo.hpp"
#include "pattern/patch_layouts.hpp"
#include "pattern/walls.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Throws `Error` unless every copy of a staggered boundary value can reach all owners of that value.
/// Otherwise a reduction would leave the owners with different results.
void require_all_owners_linked(const Subgrid& grid, const FieldLayout& field, std::size_t position) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!field.staggered[axis] || grid.missing_for_staggered_reduction[axis].empty()) continue;
    throw Error(fmt::format("twinmem: field {}: a reverse exchange of values staggered on axis {} needs {}",
                            position, axis, grid.missing_for_staggered_reduction[axis]));
  }
}

void require_even_layers(const Subgrid& grid, const FieldLayout& field, std::size_t position) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!field.missing[axis] || !grid.uneven_layers[axis]) continue;
    throw Error(fmt::format(
        "twinmem: field {} lacks axis {}, so patches that lie side by side must start at the same "
        "index on that axis, but some do not",
        position, axis));
  }
}

}  // namespace

GridPattern::GridPattern(Subgrid grid) : grid_(std::move(grid)) {
  std::set<int> ranks;
  for (const LinkedPatch& patch : grid_.patches) {
    for (const Link& link : patch.links) ranks.insert(link.rank);
  }
  peers_.assign(ranks.begin(), ranks.end());
}

Call GridPattern::call(const ExchangeOptions& options) const {
  const int deepest = std::ranges::max(grid_.ghost);
  const int depth = options.depth.value_or(deepest);
  if (grid_.axes != 0 && (depth < 0 || depth > deepest)) {
    throw Error(
        fmt::format("twinmem: a depth of {} was asked of a grid with {} ghost layers", depth, deepest));
  }
  if (options.operation == Operation::SharedSum) {
    throw Error(
        "twinmem: SharedSum is for an IndexPlan; on a grid, ReverseSum also sums staggered boundary values");
  }
  Call call = {options.operation, depth};
  std::copy_n(options.axes.begin(), grid_.axes, call.axes.begin());
  return call;
}

FieldLayout GridPattern::layout(const FieldSpec& field, std::size_t position, const Call& call) const {
  const FieldName name = call.roles.name_of(position);
  if (grid_.axes == 0) return empty_layout_of(field, name);
  FieldLayout layout = layout_of_patches(
      field, name,
      {grid_.axes, grid_.patches.size(), [this](std::size_t patch) { return grid_.points(patch); }});
  check_boundaries(field, name, grid_.axes, grid_.periodic);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!layout.missing[axis]) layout.boundaries[axis] = field.boundaries[axis];
  }
  return layout;
}

std::string GridPattern::signature(const Call& call, std::span<const FieldLayout> fields) const {
  std::string signature = describe(call, fields);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    require_even_layers(grid_, fields[i], i);
    if (call.operation != Operation::Forward) {
      require_all_owners_linked(grid_, fields[i], i);
    } else if (!grid_.patches.empty()) {  // All patches lie between the same walls.
      check_reflection_count(grid_.patches.front().walls, depths_of(grid_, call), fields[i], i);
    }
  }
  return signature;
}

PackingList GridPattern::packing_list(const PackingRequest& request) {
  return grid_packing_list(grid_, peers_, request);
}

}  // namespace twinmem::mpi::detail
