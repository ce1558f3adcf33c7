#include "pattern/grid_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "pattern/grid_packing.hpp"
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

FieldLayout layout_of_patch(const FieldSpec& array, std::size_t position, const Subgrid& grid,
                            std::size_t patch) {
  try {
    return layout_of(array, position, grid.points(patch), grid.axes);
  } catch (const InvalidPointer& error) {
    throw InvalidPointer(fmt::format("{}, for patch {}", error.what(), patch));
  } catch (const Error& error) {
    throw Error(fmt::format("{}, for patch {}", error.what(), patch));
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
  return {options.operation, depth};
}

FieldLayout GridPattern::layout(const FieldSpec& field, std::size_t position) const {
  if (grid_.axes == 0) return layout_of(field, position, {}, 0);
  const std::size_t arrays = field.patches ? field.patches->data.size() : 1;
  if (arrays != grid_.patches.size()) {
    throw Error(
        fmt::format("twinmem: field {} has {} array(s), but this rank has {} patch(es); a field needs one "
                    "array for each patch",
                    position, arrays, grid_.patches.size()));
  }
  FieldLayout layout = field.patches ? layout_of_patch_arrays(field, position)
                                     : layout_of(field, position, grid_.points(0), grid_.axes);
  check_boundaries(field, position, grid_.axes, grid_.periodic);
  layout.boundaries = field.boundaries;
  return layout;
}

FieldLayout GridPattern::layout_of_patch_arrays(const FieldSpec& field, std::size_t position) const {
  const PatchArrays& given = *field.patches;
  FieldSpec array = field;
  FieldSpec dense = field;  // A pitch or strides mean nothing without a patch.
  dense.pitch_bytes.reset();
  dense.strides.reset();
  FieldLayout layout = layout_of(dense, position, {}, grid_.axes);
  std::ranges::fill_n(layout.extents.begin(), 3, 0);
  layout.arrays.reserve(grid_.patches.size());
  for (std::size_t patch = 0; patch < grid_.patches.size(); ++patch) {
    if (!given.shapes.empty()) array.shape = given.shapes[patch];
    if (!given.lengths.empty()) array.length = given.lengths[patch];
    if (patch != 0 && !array.shape && !array.length &&
        grid_.patches[patch].cells == grid_.patches[patch - 1].cells) {
      layout.arrays.push_back(layout.arrays.back());
      continue;
    }
    const FieldLayout own = layout_of_patch(array, position, grid_, patch);
    if (patch != 0 && own.extents[component_axis] != layout.extents[component_axis]) {
      throw Error(fmt::format("twinmem: field {} has {} component(s) on patch 0, but {} on patch {}",
                              position, layout.extents[component_axis], own.extents[component_axis], patch));
    }
    layout.arrays.push_back({own.extents, own.strides});
    if (layout.span_bytes() != 0) continue;
    layout.extents = own.extents;
    layout.strides = own.strides;
  }
  return layout;
}

std::string GridPattern::signature(const Call& call, std::span<const FieldLayout> fields) const {
  std::string signature = describe(call, fields);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const PerAxis shortest = shortest_extents(grid_, fields[i]);
    std::string order;
    for (const std::size_t axis : fields[i].order(shortest)) {
      if (shortest[axis] > 1) order += "xyzc"[axis];
    }
    signature += fmt::format("field {} with its axes in the order {}\n", i, order);
    if (call.operation != Operation::Forward) {
      require_all_owners_linked(grid_, fields[i], i);
    } else if (!grid_.patches.empty()) {  // All patches lie between the same walls.
      check_mirror_image_count(grid_.patches.front().walls, grid_.ghost, call.depth, fields[i], i);
    }
  }
  return signature;
}

PackingList GridPattern::packing_list(const Call& call, std::span<const FieldLayout> fields,
                                      std::optional<std::size_t> in_place, const LocateTable& /*locate*/) {
  return grid_packing_list(grid_, peers_, call, fields, in_place);
}

}  // namespace twinmem::mpi::detail
