#include "pattern/decomposition.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include <twinmem/error.hpp>

namespace twinmem::mpi::detail {
namespace {

std::vector<int> divisors_of(int count) {
  std::vector<int> divisors;
  for (int divisor = 1; divisor <= count / divisor; ++divisor) {
    if (count % divisor == 0) divisors.insert(divisors.end(), {divisor, count / divisor});
  }
  return divisors;
}

/// The arrangement with the least cost is the best. Of two that are otherwise alike, that is the one with
/// fewer cuts across the fast axes, whose faces are slower to pack.
auto cost_of(const std::array<int, 3>& ranks, const Domain& domain) {
  std::int64_t ranks_with_cells = 1;
  double largest_patch = 1;
  for (std::size_t axis = 0; std::cmp_less(axis, domain.axes); ++axis) {
    ranks_with_cells *= std::min(ranks[axis], domain.cells[axis]);
    const int longest = ((domain.cells[axis] - 1) / ranks[axis]) + 1;
    largest_patch *= longest + (2.0 * std::max(domain.ghost[axis], 1));
  }
  return std::tuple(-ranks_with_cells, largest_patch, ranks);
}

}  // namespace

std::array<int, 3> choose_ranks(int count, const Domain& domain, const std::array<int, 3>& ranks) {
  const auto fail = [&](std::string_view reason) {
    throw Error(
        fmt::format("{} rank(s) cannot be arranged as ({}): {}", count, fmt::join(ranks, ", "), reason));
  };
  if (count < 1 || std::ranges::min(ranks) < 0) fail("no count can be negative, and there must be a rank");
  std::array<int, 3> given = ranks;
  for (auto axis = static_cast<std::size_t>(domain.axes); axis < 3; ++axis) {
    if (std::exchange(given[axis], 1) > 1) fail(fmt::format("the domain has no axis {}", axis));
  }

  std::optional<std::array<int, 3>> best;
  const auto is_allowed = [](int asked, int chosen) { return asked == 0 || asked == chosen; };
  for (const int x : divisors_of(count)) {
    for (const int y : divisors_of(count / x)) {
      const std::array candidate = {x, y, count / x / y};
      if (!std::ranges::equal(given, candidate, is_allowed)) continue;
      if (!best || cost_of(candidate, domain) < cost_of(*best, domain)) best = candidate;
    }
  }
  if (!best) fail("the product of the three must be that count, where twinmem chooses any that is 0");
  return best.value();
}

Patch share_of(int rank, const Domain& domain, const std::array<int, 3>& ranks) {
  Patch patch;
  for (std::size_t axis = 3; axis-- > 0; rank /= ranks[axis]) {
    const auto start_of = [&](std::int64_t part) {
      return static_cast<int>(part * domain.cells[axis] / ranks[axis]);
    };
    patch.first[axis] = start_of(rank % ranks[axis]);
    patch.cells[axis] = start_of((rank % ranks[axis]) + 1) - patch.first[axis];
  }
  return patch;
}

}  // namespace twinmem::mpi::detail
