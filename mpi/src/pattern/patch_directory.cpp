#include "pattern/patch_directory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include "pattern/bounding_box_tree.hpp"

namespace twinmem::mpi::detail {
namespace {

BoundingBox bounding_box_of(const IndexBox& box) {
  BoundingBox bounds;
  std::ranges::copy(box.first, std::begin(bounds.lower));
  std::ranges::copy(box.end, std::begin(bounds.upper));
  return bounds;
}

/// Returns the link from `from` to `neighbour`, moved by `shift`. On an axis on which the patches do not
/// overlap, the number of hops is 1 more than the number of cells between them.
Link link_to(const PatchRecord& neighbour, const Point& shift, const Patch& from) {
  Link link = {neighbour.rank, {}, {}, neighbour.patch.cells, neighbour.index};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    link.offset[axis] = shift[axis] + neighbour.patch.first[axis] - from.first[axis];
    const std::int64_t gap_above = link.offset[axis] - from.cells[axis];
    const std::int64_t gap_below = -link.offset[axis] - link.cells[axis];
    link.hops[axis] =
        static_cast<int>(std::max<std::int64_t>(gap_above + 1, 0) - std::max<std::int64_t>(gap_below + 1, 0));
  }
  return link;
}

constexpr auto in_order = [](const Link& one, const Link& other) { return one.order() < other.order(); };

}  // namespace

BoxSizes sizes_of(std::span<const Patch> patches, const Domain& domain) {
  BoxSizes sizes = {};
  for (const Patch& patch : patches) add_size(sizes, with_margin(patch, domain.ghost));
  return sizes;
}

PatchDirectory::PatchDirectory(const Domain& domain, std::span<const Patch> own_patches,
                               const BoxSizes& global_sizes, int own_rank, int ranks)
    : domain_(domain),
      own_patches_(own_patches),
      grid_{static_cast<std::size_t>(domain.axes), domain.ghost, domain.corners, domain.periodic},
      bins_(domain, global_sizes, ranks),
      own_rank_(own_rank) {
  grid_.own_rank = own_rank;
  std::ranges::copy(domain.cells, grid_.domain_cells.begin());
  grid_.patches.reserve(own_patches.size());
  // The key is a patch's position and size.
  std::map<std::array<std::array<int, 3>, 2>, std::uint32_t> first_without_cells;
  for (const auto& [first, cells] : own_patches) {
    const auto index = static_cast<std::uint32_t>(grid_.patches.size());
    LinkedPatch& patch = grid_.patches.emplace_back(LinkedPatch{cells});
    std::ranges::copy(first, patch.first.begin());
    if (!has_cells({first, cells})) {
      const auto [entry, inserted] = first_without_cells.try_emplace({first, cells}, index);
      if (!inserted) patch.duplicate_of = entry->second;
    }
    for (std::size_t axis = 0; axis < grid_.axes; ++axis) {
      if (!domain.periodic[axis]) patch.walls[axis] = {-first[axis], domain.cells[axis] - first[axis]};
    }
  }
}

ByRank<PatchRecord> PatchDirectory::list() const {
  ByRank<PatchRecord> messages;
  for (std::uint32_t i = 0; i < own_patches_.size(); ++i) {
    const PatchRecord record = {own_patches_[i], own_rank_, i, grid_.patches[i].duplicate_of ? 1U : 0U};
    for (const int rank : bins_.ranks_near(with_margin(own_patches_[i], domain_.ghost)))
      messages[rank].push_back(record);
  }
  return messages;
}

bool PatchDirectory::is_responsible_for(const Patch& from, const Patch& neighbour, const Point& shift) const {
  const Point first = (with_margin(from, domain_.ghost) & box_of(neighbour).shifted(shift)).first;
  return bins_.rank_at(first) == own_rank_;
}

void PatchDirectory::find_links(const PatchRecord& from, std::span<const PatchRecord> all,
                                const BoundsTree& tree, std::vector<Link>& links) const {
  const auto add_link = [&](const PatchRecord& neighbour, const Point& shift) {
    if ((&neighbour == &from && shift == Point{}) || !is_responsible_for(from.patch, neighbour.patch, shift))
      return;
    const Link link = link_to(neighbour, shift, from.patch);
    if (link.hops == std::array{0, 0, 0} && has_cells(from.patch) && has_cells(neighbour.patch)) {
      throw Error(fmt::format("patches overlap: patch {} of rank {} has {}, and patch {} of rank {} has {}",
                              from.index, from.rank, describe(from.patch, domain_), neighbour.index,
                              neighbour.rank, describe(neighbour.patch, domain_)));
    }
    if (domain_.corners || std::ranges::count_if(link.hops, [](int hops) { return std::abs(hops) > 1; }) <= 1)
      links.push_back(link);
  };
  const IndexBox with_ghosts = with_margin(from.patch, domain_.ghost);
  for_each_point(periods_near(from.patch, domain_), [&](Point shift) {
    for (std::size_t axis = 0; axis < 3; ++axis) shift[axis] *= domain_.cells[axis];
    tree.search(bounding_box_of(with_ghosts.shifted({-shift[0], -shift[1], -shift[2]})),
                [&](std::uint32_t i) { add_link(all[i], shift); });
    return true;
  });
}

ByRank<FoundLink> PatchDirectory::link(const ByRank<PatchRecord>& received) {
  std::vector<PatchRecord> all;
  for (const auto& message : received) all.insert(all.end(), message.second.begin(), message.second.end());
  std::array<std::vector<BoundingBoxTree::Leaf>, 2> leaves;
  for (std::uint32_t i = 0; i < all.size(); ++i)
    leaves.at(all[i].is_duplicate).push_back({bounding_box_of(box_of(all[i].patch)), i});
  const BoundingBoxTree originals(std::move(leaves[0]));
  const BoundingBoxTree duplicates(std::move(leaves[1]));

  ByRank<FoundLink> messages;
  std::vector<Link> links;
  for (const PatchRecord& from : all) {
    links.clear();
    find_links(from, all, originals.view(), links);
    if (from.is_duplicate == 0 && !duplicates.nodes().empty())
      find_links(from, all, duplicates.view(), links);
    if (from.rank == own_rank_) {
      std::ranges::sort(links, in_order);  // The links are sorted now, while they are in the cache.
      grid_.patches[from.index].links = links;
    } else {
      for (const Link& link : links) messages[from.rank].push_back({from.index, link});
    }
  }
  return messages;
}

Subgrid PatchDirectory::finish(const ByRank<FoundLink>& found) {
  for (const auto& message : found) {
    for (const auto& [patch_index, link] : message.second) grid_.patches[patch_index].links.push_back(link);
  }
  if (!found.empty()) {
    for (LinkedPatch& patch : grid_.patches) std::ranges::sort(patch.links, in_order);
  }
  return std::move(grid_);
}

}  // namespace twinmem::mpi::detail
