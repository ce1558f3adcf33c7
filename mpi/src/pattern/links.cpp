#include "pattern/links.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <twinmem/error.hpp>

namespace twinmem::mpi::detail {

Link Link::reversed(int own_rank, const std::array<int, 3>& own_cells, std::uint32_t own_patch) const {
  return {
      own_rank, {-hops[0], -hops[1], -hops[2]}, {-offset[0], -offset[1], -offset[2]}, own_cells, own_patch};
}

bool Link::is_far() const {
  return std::ranges::any_of(hops, [](int count) { return std::abs(count) > 1; });
}

bool Links::add(const Link& link) {
  const auto key = [](const Link& other) { return std::array{other.hops[2], other.hops[1], other.hops[0]}; };
  const auto position = std::ranges::lower_bound(links_, key(link), {}, key);
  if (position != links_.end() && position->hops == link.hops) {
    if (*position == link) return false;
    throw Error(fmt::format("ranks {} and {} both lie at ({}, {}, {}) from this one, by different paths",
                            position->rank, link.rank, link.hops[0], link.hops[1], link.hops[2]));
  }
  if (link.rank == own_rank_ && link.offset == std::array<std::int64_t, 3>{}) {
    const auto axis =
        std::ranges::find_if(link.hops, [](int count) { return count != 0; }) - link.hops.begin();
    throw Error(fmt::format("axis {} is periodic and has ghosts, but no rank has a cell on it", axis));
  }
  if (links_.size() == max_ghost_reach) {
    throw Error(fmt::format(
        "the ghosts reach over more than {} ranks or periods; use fewer ghost layers, or fewer ranks",
        max_ghost_reach));
  }
  links_.insert(position, link);
  return true;
}

}  // namespace twinmem::mpi::detail
