#include "pattern/owned_values.hpp"

#include <algorithm>

#include "pattern/domain.hpp"

namespace twinmem::mpi::detail {

GridPlacement placement_of(const Subgrid& grid) {
  GridPlacement placement = {{}, grid.domain_cells};
  for (const LinkedPatch& patch : grid.patches) {
    std::vector<IndexBox>& touching =
        placement.patches.emplace_back(GridPlacement::PlacedPatch{patch.first}).touching;
    for (const Link& link : patch.links) {
      if (!link.is_far()) touching.push_back(with_margin({{}, link.cells}).shifted(link.offset));
    }
  }
  return placement;
}

std::vector<CountedBox> GridOwnership::boxes_of(const FieldLayout& field) const {
  std::vector<CountedBox> boxes;
  for (std::size_t patch = 0; patch < placement_.patches.size(); ++patch) {
    const auto& [first, touching] = placement_.patches[patch];
    IndexBox cells = with_margin({{}, grid_.patches[patch].cells});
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

std::string_view GridOwnership::why_no_positions() const {
  return placement_.is_consistent ? "" : "the ranks' neighbours do not form one box or torus";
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
