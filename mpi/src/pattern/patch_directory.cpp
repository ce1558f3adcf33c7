#include "pattern/patch_directory.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "pattern/bounding_box_tree.hpp"

namespace twinmem::mpi::detail {
namespace {

std::int64_t period_of(std::int64_t index, std::int64_t cells) {
  return (index < 0 ? index - cells + 1 : index) / cells;
}

/// Returns the box of `patch`, grown by `margin`. Callers treat `end` as part of the box, since patches that
/// only touch share staggered values.
IndexBox with_margin(const Patch& patch, const std::array<int, 3>& margin) {
  IndexBox box;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    box.first[axis] = std::int64_t{patch.first[axis]} - margin[axis];
    box.end[axis] = std::int64_t{patch.first[axis]} + patch.cells[axis] + margin[axis];
  }
  return box;
}

BoundingBox bounding_box_of(const IndexBox& box) {
  BoundingBox bounds;
  std::ranges::copy(box.first, std::begin(bounds.lower));
  std::ranges::copy(box.end, std::begin(bounds.upper));
  return bounds;
}

/// Returns the range of periodic images of the domain that a patch's ghosts can touch. Image 0 is the domain
/// itself.
IndexBox periods_near(const Patch& patch, const Domain& domain) {
  const IndexBox with_ghosts = with_margin(patch, domain.ghost);
  IndexBox periods = {{}, {1, 1, 1}};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!domain.periodic[axis]) continue;
    periods.first[axis] = period_of(with_ghosts.first[axis] - 1, domain.cells[axis]);
    periods.end[axis] = period_of(with_ghosts.end[axis], domain.cells[axis]) + 1;
  }
  return periods;
}

/// Calls `visit` for each point of `box`, and stops when `visit` returns false.
template <class Visit>
void for_each_point(const IndexBox& box, const Visit& visit) {
  for (std::int64_t z = box.first[2]; z < box.end[2]; ++z) {
    for (std::int64_t y = box.first[1]; y < box.end[1]; ++y) {
      for (std::int64_t x = box.first[0]; x < box.end[0]; ++x) {
        if (!visit(Point{x, y, z})) return;
      }
    }
  }
}

std::string describe_patch(const Patch& patch, const Domain& domain) {
  const auto axes = static_cast<std::size_t>(domain.axes);
  return fmt::format("{} cells from ({})", fmt::join(std::span(patch.cells).first(axes), " x "),
                     fmt::join(std::span(patch.first).first(axes), ", "));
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

bool has_cells(const Patch& patch) { return std::ranges::count(patch.cells, 0) == 0; }

}  // namespace

Domain checked_domain(Domain domain) {
  if (domain.axes < 1 || domain.axes > 3)
    throw Error(fmt::format("a domain has 1 to 3 axes, not {}", domain.axes));
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (axis >= static_cast<std::size_t>(domain.axes)) {
      domain.cells[axis] = 1;
      domain.ghost[axis] = 0;
      domain.periodic[axis] = false;
    }
    if (domain.cells[axis] < 1 || domain.ghost[axis] < 0) {
      throw Error(fmt::format("the domain has {} cells and {} ghosts on axis {}; the least are 1 and 0",
                              domain.cells[axis], domain.ghost[axis], axis));
    }
  }
  return domain;
}

std::string describe(const Domain& domain) {
  std::string signature =
      fmt::format("{} axes\n{}\n", domain.axes, domain.corners ? "corners" : "no corners");
  for (std::size_t axis = 0; axis < 3; ++axis) {
    signature +=
        fmt::format("{1} cells on axis {0}\n{2} ghosts on axis {0}\n{3} axis {0}\n", axis, domain.cells[axis],
                    domain.ghost[axis], domain.periodic[axis] ? "a periodic" : "walls on");
  }
  return signature;
}

std::vector<Patch> checked_patches(std::span<const Patch> patches, const Domain& domain) {
  std::vector<Patch> all(patches.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    Patch& patch = all[i];
    std::copy_n(patches[i].first.begin(), domain.axes, patch.first.begin());
    std::copy_n(patches[i].cells.begin(), domain.axes, patch.cells.begin());
    const auto fail = [&](std::string_view problem) {
      throw Error(fmt::format("patch {}, of {}: {}", i, describe_patch(patch, domain), problem));
    };
    if (const std::string problem = size_error(patch.cells, domain.ghost); !problem.empty()) fail(problem);
    const IndexBox periods = periods_near(patch, domain);
    double copies = 1;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (patch.first[axis] < 0 || patch.first[axis] > domain.cells[axis] - patch.cells[axis])
        fail(fmt::format("it leaves the domain, which has {} cells on axis {}", domain.cells[axis], axis));
      copies *= static_cast<double>(periods.count(axis));
    }
    if (copies > max_ghost_reach)
      fail(fmt::format("its ghosts reach over more than {} periods", max_ghost_reach));
  }
  return all;
}

PatchSizes sizes_of(std::span<const Patch> patches, const Domain& domain) {
  PatchSizes sizes = {0, 0, 0, std::ssize(patches)};
  for (const Patch& patch : patches) {
    const IndexBox with_ghosts = with_margin(patch, domain.ghost);
    for (std::size_t axis = 0; axis < 3; ++axis)
      sizes[axis] += static_cast<std::int64_t>(std::bit_width(with_ghosts.count(axis)));
  }
  return sizes;
}

PatchDirectory::PatchDirectory(const Domain& domain, std::span<const Patch> own_patches,
                               const PatchSizes& global_sizes, int own_rank, int ranks)
    : domain_(domain),
      own_patches_(own_patches),
      grid_{static_cast<std::size_t>(domain.axes), domain.ghost, domain.corners, domain.periodic},
      own_rank_(own_rank),
      ranks_(ranks) {
  grid_.own_rank = own_rank;
  grid_.patches.reserve(own_patches.size());
  // The key is a patch's position and size.
  std::map<std::array<std::array<int, 3>, 2>, std::uint32_t> first_without_cells;
  for (const auto& [first, cells] : own_patches) {
    const auto index = static_cast<std::uint32_t>(grid_.patches.size());
    LinkedPatch& patch = grid_.patches.emplace_back(LinkedPatch{cells});
    if (!has_cells({first, cells})) {
      const auto [entry, inserted] = first_without_cells.try_emplace({first, cells}, index);
      if (!inserted) patch.duplicate_of = entry->second;
    }
    for (std::size_t axis = 0; axis < grid_.axes; ++axis) {
      if (!domain.periodic[axis]) patch.walls[axis] = {-first[axis], domain.cells[axis] - first[axis]};
    }
  }
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t mean_bits = global_sizes[axis] / std::max<std::int64_t>(global_sizes[3], 1);
    bin_cells_[axis] = static_cast<std::int64_t>(std::uint64_t{2} << static_cast<unsigned>(mean_bits));
  }
}

std::int64_t PatchDirectory::bin_at(std::size_t axis, std::int64_t index) const {
  const std::int64_t cells = domain_.cells[axis];
  if (domain_.periodic[axis]) index -= period_of(index, cells) * cells;
  return std::clamp<std::int64_t>(index, 0, cells - 1) / bin_cells_[axis];
}

int PatchDirectory::directory_rank_of(const Point& bin) const {
  constexpr std::uint64_t odd_multiplier = 0x9e3779b97f4a7c15;
  std::uint64_t hash = 0;
  for (const std::int64_t index : bin) {
    hash = (hash + static_cast<std::uint64_t>(index) + 1) * odd_multiplier;
    hash ^= hash >> 32U;
  }
  return static_cast<int>(hash % static_cast<std::uint64_t>(ranks_));
}

std::vector<int> PatchDirectory::directory_ranks_near(const Patch& patch) const {
  const IndexBox with_ghosts = with_margin(patch, domain_.ghost);
  Point bin_counts = {};
  IndexBox bins;  // On a periodic axis the range can pass the last bin, so the loop wraps each index.
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t cells = domain_.cells[axis];
    const std::int64_t wraps = domain_.periodic[axis] ? period_of(with_ghosts.end[axis], cells) -
                                                            period_of(with_ghosts.first[axis], cells)
                                                      : 0;
    bin_counts[axis] = bin_at(axis, cells - 1) + 1;
    bins.first[axis] = bin_at(axis, with_ghosts.first[axis]);
    bins.end[axis] = std::min(bin_at(axis, with_ghosts.end[axis]) + 1 + (wraps * bin_counts[axis]),
                              bins.first[axis] + bin_counts[axis]);
  }
  std::set<int> directory_ranks;
  for_each_point(bins, [&](const Point& bin) {
    directory_ranks.insert(
        directory_rank_of({bin[0] % bin_counts[0], bin[1] % bin_counts[1], bin[2] % bin_counts[2]}));
    return std::ssize(directory_ranks) < ranks_;
  });
  return {directory_ranks.begin(), directory_ranks.end()};
}

ByRank<PatchRecord> PatchDirectory::list() const {
  ByRank<PatchRecord> messages;
  for (std::uint32_t i = 0; i < own_patches_.size(); ++i) {
    const PatchRecord record = {own_patches_[i], own_rank_, i, grid_.patches[i].duplicate_of ? 1U : 0U};
    for (const int rank : directory_ranks_near(own_patches_[i])) messages[rank].push_back(record);
  }
  return messages;
}

bool PatchDirectory::is_responsible_for(const Patch& from, const Patch& neighbour, const Point& shift) const {
  if (ranks_ == 1) return true;
  const Point first = (with_margin(from, domain_.ghost) & with_margin(neighbour, {}).shifted(shift)).first;
  return directory_rank_of({bin_at(0, first[0]), bin_at(1, first[1]), bin_at(2, first[2])}) == own_rank_;
}

void PatchDirectory::find_links(const PatchRecord& from, std::span<const PatchRecord> all,
                                const BoundsTree& tree, std::vector<Link>& links) const {
  const auto add_link = [&](const PatchRecord& neighbour, const Point& shift) {
    if ((&neighbour == &from && shift == Point{}) || !is_responsible_for(from.patch, neighbour.patch, shift))
      return;
    const Link link = link_to(neighbour, shift, from.patch);
    if (link.hops == std::array{0, 0, 0} && has_cells(from.patch) && has_cells(neighbour.patch)) {
      throw Error(fmt::format("patches overlap: patch {} of rank {} has {}, and patch {} of rank {} has {}",
                              from.index, from.rank, describe_patch(from.patch, domain_), neighbour.index,
                              neighbour.rank, describe_patch(neighbour.patch, domain_)));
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
    leaves.at(all[i].is_duplicate).push_back({bounding_box_of(with_margin(all[i].patch, {})), i});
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
