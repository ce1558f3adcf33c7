#include "base/departures.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "base/floating_point.hpp"

namespace twinmem::detail {
namespace {

/// A counting sort, whose counters are the parties, kept in the order of their keys.
void sort_by_rank(const Census& census, std::span<const Departure> leavers) {
  std::span<Party> parties(census.parties, std::size_t{0});
  const auto key_of = [&](const Party& party) { return census.key(party.first.rank); };
  const auto party_of = [&](const Departure& one) -> Party& {
    const std::uint32_t key = census.key(one.rank);
    const auto found = std::ranges::lower_bound(parties, key, {}, key_of);
    if (found != parties.end() && key_of(*found) == key) return *found;
    Party* const place = std::to_address(found);
    std::copy_backward(place, parties.data() + parties.size(), parties.data() + parties.size() + 1);
    parties = {parties.data(), parties.size() + 1};
    return *place = census.party_from(one, 0);
  };
  for (const Departure& one : leavers) ++party_of(one).size;
  // For a while, each size says where the party's next member goes.
  for (std::uint32_t start = 0; Party & party : parties) start += std::exchange(party.size, start);
  for (const Departure& one : leavers) census.by_rank[party_of(one).size++] = one;
  for (std::uint32_t start = 0; Party & party : parties) start += party.size -= start;
}

void find(const Census& census) {
  std::size_t found = 0;
  for (std::size_t i = 0; i < census.count; ++i) {
    const std::int32_t rank = census.destination(i);
    if (rank == census.own_rank) continue;
    if (found < census.capacity) census.leavers[found] = {static_cast<std::uint32_t>(i), rank};
    ++found;
  }
  *census.found = found;
  if (found <= census.capacity) sort_by_rank(census, {census.leavers, found});
}

}  // namespace

void take_census_on_host(const Census& census) {
  std::optional<MaskedFloatingPoint> masked;
  if (census.axes != 0) masked.emplace();
  if (census.task == Census::Task::Find) return find(census);
  for (std::size_t i = 0; i < census.steps(); ++i) census.take_step(i);
}

}  // namespace twinmem::detail
