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

/// A patch with a margin. Here `end` counts too, since patches that only touch share staggered values.
IndexBox with_margin(const Patch& patch, const std::array<int, 3>& margin) {
  IndexBox zone;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    zone.first[axis] = std::int64_t{patch.first[axis]} - margin[axis];
    zone.end[axis] = std::int64_t{patch.first[axis]} + patch.cells[axis] + margin[axis];
  }
  return zone;
}

BoundingBox bounding_box_of(const IndexBox& zone) {
  BoundingBox bounding_box;
  std::ranges::copy(zone.first, std::begin(bounding_box.lower));
  std::ranges::copy(zone.end, std::begin(bounding_box.upper));
  return bounding_box;
}

/// The copies of the domain that a patch's ghosts can touch, in periods.
IndexBox periods_near(const Patch& patch, const Domain& domain) {
  const IndexBox reach = with_margin(patch, domain.ghost);
  IndexBox periods = {{}, {1, 1, 1}};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!domain.periodic[axis]) continue;
    periods.first[axis] = period_of(reach.first[axis] - 1, domain.cells[axis]);
    periods.end[axis] = period_of(reach.end[axis], domain.cells[axis]) + 1;
  }
  return periods;
}

/// Stops once `visit` gives false.
template <class Visit>
void for_each_point(const IndexBox& zone, const Visit& visit) {
  for (std::int64_t z = zone.first[2]; z < zone.end[2]; ++z) {
    for (std::int64_t y = zone.first[1]; y < zone.end[1]; ++y) {
      for (std::int64_t x = zone.first[0]; x < zone.end[0]; ++x) {
        if (!visit(Point{x, y, z})) return;
      }
    }
  }
}

std::string in_words(const Patch& patch, const Domain& domain) {
  const auto axes = static_cast<std::size_t>(domain.axes);
  return fmt::format("{} cells from ({})", fmt::join(std::span(patch.cells).first(axes), " x "),
                     fmt::join(std::span(patch.first).first(axes), ", "));
}

/// Its hops are one more than the cells between the two.
Link link_to(const Listing& seen, const Point& shift, const Patch& observer) {
  Link link = {seen.rank, {}, {}, seen.patch.cells, seen.index};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    link.offset[axis] = shift[axis] + seen.patch.first[axis] - observer.first[axis];
    const std::int64_t gap_above = link.offset[axis] - observer.cells[axis];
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
  std::string text = fmt::format("{} axes\n{}\n", domain.axes, domain.corners ? "corners" : "no corners");
  for (std::size_t axis = 0; axis < 3; ++axis) {
    text +=
        fmt::format("{1} cells on axis {0}\n{2} ghosts on axis {0}\n{3} axis {0}\n", axis, domain.cells[axis],
                    domain.ghost[axis], domain.periodic[axis] ? "a periodic" : "walls on");
  }
  return text;
}

std::vector<Patch> checked_patches(std::span<const Patch> patches, const Domain& domain) {
  std::vector<Patch> all(patches.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    Patch& patch = all[i];
    std::copy_n(patches[i].first.begin(), domain.axes, patch.first.begin());
    std::copy_n(patches[i].cells.begin(), domain.axes, patch.cells.begin());
    const auto refuse = [&](std::string_view problem) {
      throw Error(fmt::format("patch {}, of {}: {}", i, in_words(patch, domain), problem));
    };
    if (const std::string problem = size_problem(patch.cells, domain.ghost); !problem.empty())
      refuse(problem);
    const IndexBox periods = periods_near(patch, domain);
    double copies = 1;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (patch.first[axis] < 0 || patch.first[axis] > domain.cells[axis] - patch.cells[axis])
        refuse(fmt::format("it leaves the domain, which has {} cells on axis {}", domain.cells[axis], axis));
      copies *= static_cast<double>(periods.count(axis));
    }
    if (copies > max_reach) refuse(fmt::format("its ghosts reach over more than {} periods", max_reach));
  }
  return all;
}

PatchSizes sizes_of(std::span<const Patch> patches, const Domain& domain) {
  PatchSizes sizes = {{0, 0, 0, std::ssize(patches)}, domain.cells};
  for (const Patch& patch : patches) {
    const IndexBox reach = with_margin(patch, domain.ghost);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      sizes.sums[axis] += static_cast<std::int64_t>(std::bit_width(reach.count(axis)));
      sizes.fewest_cells[axis] = std::min(sizes.fewest_cells[axis], patch.cells[axis]);
    }
  }
  return sizes;
}

PatchDirectory::PatchDirectory(const Domain& domain, std::span<const Patch> mine,
                               const PatchSizes& of_all_ranks, int own_rank, int ranks)
    : domain_(domain),
      mine_(mine),
      grid_{static_cast<std::size_t>(domain.axes), domain.ghost, domain.corners, domain.periodic,
            of_all_ranks.fewest_cells},
      own_rank_(own_rank),
      ranks_(ranks) {
  grid_.own_rank = own_rank;
  grid_.patches.reserve(mine.size());
  std::map<std::array<std::array<int, 3>, 2>, std::uint32_t> first_without_cells;  // by place and size
  for (const auto& [first, cells] : mine) {
    const auto index = static_cast<std::uint32_t>(grid_.patches.size());
    LinkedPatch& patch = grid_.patches.emplace_back(LinkedPatch{cells});
    if (!has_cells({first, cells})) {
      const auto [entry, fresh] = first_without_cells.try_emplace({first, cells}, index);
      if (!fresh) patch.same_as = entry->second;
    }
    for (std::size_t axis = 0; axis < grid_.axes; ++axis) {
      if (!domain.periodic[axis]) patch.walls[axis] = {-first[axis], domain.cells[axis] - first[axis]};
    }
  }
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t mean_bits = of_all_ranks.sums[axis] / std::max<std::int64_t>(of_all_ranks.sums[3], 1);
    bin_cells_[axis] = static_cast<std::int64_t>(std::uint64_t{2} << static_cast<unsigned>(mean_bits));
  }
}

std::int64_t PatchDirectory::bin_at(std::size_t axis, std::int64_t index) const {
  const std::int64_t cells = domain_.cells[axis];
  if (domain_.periodic[axis]) index -= period_of(index, cells) * cells;
  return std::clamp<std::int64_t>(index, 0, cells - 1) / bin_cells_[axis];
}

int PatchDirectory::keeper_of(const Point& bin) const {
  constexpr std::uint64_t scatter = 0x9e3779b97f4a7c15;
  std::uint64_t hash = 0;
  for (const std::int64_t index : bin) {
    hash = (hash + static_cast<std::uint64_t>(index) + 1) * scatter;
    hash ^= hash >> 32U;
  }
  return static_cast<int>(hash % static_cast<std::uint64_t>(ranks_));
}

std::vector<int> PatchDirectory::keepers_near(const Patch& patch) const {
  const IndexBox reach = with_margin(patch, domain_.ghost);
  Point all = {};
  IndexBox bins;  // counted on past the domain's last, where they wrap
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t cells = domain_.cells[axis];
    const std::int64_t wraps =
        domain_.periodic[axis] ? period_of(reach.end[axis], cells) - period_of(reach.first[axis], cells) : 0;
    all[axis] = bin_at(axis, cells - 1) + 1;
    bins.first[axis] = bin_at(axis, reach.first[axis]);
    bins.end[axis] =
        std::min(bin_at(axis, reach.end[axis]) + 1 + (wraps * all[axis]), bins.first[axis] + all[axis]);
  }
  std::set<int> keepers;
  for_each_point(bins, [&](const Point& bin) {
    keepers.insert(keeper_of({bin[0] % all[0], bin[1] % all[1], bin[2] % all[2]}));
    return std::ssize(keepers) < ranks_;
  });
  return {keepers.begin(), keepers.end()};
}

ByRank<Listing> PatchDirectory::list() const {
  ByRank<Listing> letters;
  for (std::uint32_t i = 0; i < mine_.size(); ++i) {
    const Listing listing = {mine_[i], own_rank_, i, grid_.patches[i].same_as ? 1U : 0U};
    for (const int rank : keepers_near(mine_[i])) letters[rank].push_back(listing);
  }
  return letters;
}

bool PatchDirectory::links_here(const Patch& observer, const Patch& seen, const Point& shift) const {
  if (ranks_ == 1) return true;
  const Point first = (with_margin(observer, domain_.ghost) & with_margin(seen, {}).shifted(shift)).first;
  return keeper_of({bin_at(0, first[0]), bin_at(1, first[1]), bin_at(2, first[2])}) == own_rank_;
}

void PatchDirectory::find_links(const Listing& observer, std::span<const Listing> all, const BoundsTree& tree,
                                std::vector<Link>& links) const {
  const auto meet = [&](const Listing& seen, const Point& shift) {
    if ((&seen == &observer && shift == Point{}) || !links_here(observer.patch, seen.patch, shift)) return;
    const Link link = link_to(seen, shift, observer.patch);
    if (link.hops == std::array{0, 0, 0} && has_cells(observer.patch) && has_cells(seen.patch)) {
      throw Error(fmt::format("patches overlap: patch {} of rank {} has {}, and patch {} of rank {} has {}",
                              observer.index, observer.rank, in_words(observer.patch, domain_), seen.index,
                              seen.rank, in_words(seen.patch, domain_)));
    }
    if (domain_.corners || std::ranges::count_if(link.hops, [](int hops) { return std::abs(hops) > 1; }) <= 1)
      links.push_back(link);
  };
  const IndexBox reach = with_margin(observer.patch, domain_.ghost);
  for_each_point(periods_near(observer.patch, domain_), [&](Point shift) {
    for (std::size_t axis = 0; axis < 3; ++axis) shift[axis] *= domain_.cells[axis];
    tree.search(bounding_box_of(reach.shifted({-shift[0], -shift[1], -shift[2]})),
                [&](std::uint32_t i) { meet(all[i], shift); });
    return true;
  });
}

ByRank<FoundLink> PatchDirectory::link(const ByRank<Listing>& listed) {
  std::vector<Listing> all;
  for (const auto& letter : listed) all.insert(all.end(), letter.second.begin(), letter.second.end());
  std::array<std::vector<BoundingBoxTree::Leaf>, 2> leaves;
  for (std::uint32_t i = 0; i < all.size(); ++i)
    leaves.at(all[i].repeats).push_back({bounding_box_of(with_margin(all[i].patch, {})), i});
  const BoundingBoxTree originals(std::move(leaves[0]));
  const BoundingBoxTree repeats(std::move(leaves[1]));

  ByRank<FoundLink> letters;
  std::vector<Link> links;
  for (const Listing& observer : all) {
    links.clear();
    find_links(observer, all, originals.view(), links);
    if (observer.repeats == 0 && !repeats.nodes().empty()) find_links(observer, all, repeats.view(), links);
    if (observer.rank == own_rank_) {
      std::ranges::sort(links, in_order);  // while they are in the cache
      grid_.patches[observer.index].links = links;
    } else {
      for (const Link& link : links) letters[observer.rank].push_back({observer.index, link});
    }
  }
  return letters;
}

Subgrid PatchDirectory::finish(const ByRank<FoundLink>& found) {
  for (const auto& letter : found) {
    for (const auto& [observer, link] : letter.second) grid_.patches[observer].links.push_back(link);
  }
  if (!found.empty()) {
    for (LinkedPatch& patch : grid_.patches) std::ranges::sort(patch.links, in_order);
  }
  return std::move(grid_);
}

}  // namespace twinmem::mpi::detail
