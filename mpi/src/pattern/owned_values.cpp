#include "pattern/owned_values.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "pattern/domain.hpp"

namespace twinmem::mpi::detail {

GridPlacement placement_of(const Subgrid& grid) {
  GridPlacement placement = {{}, grid.domain_cells};
  for (const LinkedPatch& patch : grid.patches) {
    std::vector<IndexBox>& touching =
        placement.patches.emplace_back(GridPlacement::PlacedPatch{patch.first}).touching;
    for (const Link& link : patch.links) {
      if (!link.is_far()) touching.push_back(box_of({{}, link.cells}).shifted(link.offset));
    }
  }
  return placement;
}

std::vector<CountedBox> GridOwnership::boxes_of(const FieldLayout& field) const {
  std::vector<CountedBox> boxes;
  for (std::size_t patch = 0; patch < placement_.patches.size(); ++patch) {
    const auto& [first, touching, has_inner_wall] = placement_.patches[patch];
    IndexBox cells = box_of({{}, grid_.patches[patch].cells});
    Point ghost = {};
    Point origin = {};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (field.missing[axis])
        cells.end[axis] = std::min<std::int64_t>(cells.end[axis], first[axis] == 0 ? 1 : 0);
      ghost[axis] = field.missing[axis] ? 0 : grid_.ghost[axis];
      origin[axis] = first[axis] - ghost[axis];
    }
    for (const IndexBox& box : values_taken_by(cells, touching, field.staggered))
      boxes.push_back({patch, box.shifted(ghost), origin});
  }
  return boxes;
}

Ownership::Positions GridOwnership::positions() const {
  const auto [x, y, z] = placement_.domain_cells;
  return {{x + 1, y + 1, z + 1}};
}

void GridOwnership::check(const FieldLayout& field, FieldName name, bool needs_place) const {
  if (!needs_place && !field.is_staggered() && !field.is_surface()) return;
  const auto fail = [&](std::string_view problem) {
    throw Error(fmt::format("twinmem: {} {}", name, problem));
  };
  if (!placement_.is_consistent)
    fail(
        "needs each value's index in the whole domain, but the ranks' neighbours do not form one box or "
        "torus");
  if (needs_place && placement_.separate_grids > 1)
    fail("has no index in one whole domain, since no neighbours join some of the ranks to the others");
  if (const auto [x, y, z] = positions().extents; needs_place && Int128{x} * y * z > INT64_MAX)
    fail("has no 64-bit index, since the domain has over 2^63 cells");
  for (std::size_t patch = 0; patch < placement_.patches.size(); ++patch) {
    const auto& [first, touching, has_inner_wall] = placement_.patches[patch];
    if (has_inner_wall && std::ranges::count(field.staggered, true) > 1) {
      fail(
          "is staggered on several axes, so its values on the edges of a wall between two ranks have no one "
          "owner; only cell and face values can be reduced beside such a wall");
    }
    const IndexBox cells = box_of({{}, grid_.patches[patch].cells});
    for (std::size_t axis = 0; axis < 3 && !cells.empty(); ++axis) {
      if (!field.missing[axis] || first[axis] == 0 || is_covered(cells.layer_beyond(axis, 0), touching))
        continue;
      fail(fmt::format(
          "lacks axis {0}, so only the patches that have index 0 of that axis count, but the patches "
          "below patch {1} do not reach it; use a plan without axis {0}",
          axis, patch));
    }
  }
}

EntryOwnership::EntryOwnership(const IndexLists& lists, int own_rank, int ranks)
    : lists_(lists), own_rank_(own_rank), ranks_(ranks) {
  const bool are_shared = lists.shared_nodes || !lists.origins.empty();
  std::vector<bool> counts(lists.size, true);
  for (const auto& [rank, indices] : lists.receives) {
    if (are_shared && rank > own_rank) continue;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      if (!are_shared || rank < own_rank || lists.sends.at(rank)[i] < indices[i])
        counts[static_cast<std::size_t>(indices[i])] = false;
    }
  }
  while (!counts.empty() && !counts.back()) counts.pop_back();
  end_ = std::ssize(counts);
  if (std::find(counts.begin(), counts.end(), false) == counts.end()) return;
  counted_.resize(divide_up(counts.size(), 32));
  for (std::size_t entry = 0; entry < counts.size(); ++entry)
    counted_[entry / 32] |= (counts[entry] ? 1U : 0U) << (entry % 32);
}

std::vector<CountedBox> EntryOwnership::boxes_of(const FieldLayout& /*field*/) const {
  if (end_ == 0) return {};
  return {{0, {{}, {end_, 1, 1}}, {0, own_rank_, 0}}};
}

Ownership::Positions EntryOwnership::positions() const {
  if (lists_.ids) return {{}, *lists_.ids};
  return {{FieldPass::max_entries, ranks_, 1}};
}

}  // namespace twinmem::mpi::detail
