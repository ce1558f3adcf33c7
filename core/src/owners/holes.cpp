#include "owners/holes.hpp"

#include "base/sizes.hpp"

namespace twinmem::detail {

void Holes::insert(const Range& hole) {
  const auto added = ends_.emplace(hole.begin, hole.end).first;
  try {
    by_size_.emplace(hole.size(), hole.begin);
  } catch (...) {
    ends_.erase(added);
    throw;
  }
}

void Holes::remove(const Range& hole) noexcept {
  ends_.erase(hole.begin);
  by_size_.erase({hole.size(), hole.begin});
}

void Holes::remove_within(const Range& range) noexcept {
  for (auto next = ends_.lower_bound(range.begin); next != ends_.end() && next->first < range.end;) {
    const auto hole = *next++;
    remove({hole.first, hole.second});
  }
}

void Holes::reshape(const Range& from, const Range& to) noexcept {
  if (to.size() == 0) return remove(from);
  auto by_place = ends_.extract(from.begin);
  by_place.key() = to.begin;
  by_place.mapped() = to.end;
  ends_.insert(std::move(by_place));
  auto by_size = by_size_.extract({from.size(), from.begin});
  by_size.value() = {to.size(), to.begin};
  by_size_.insert(std::move(by_size));
}

std::optional<std::size_t> Holes::take(std::size_t size, std::size_t alignment) {
  auto fit = by_size_.lower_bound({size, 0});
  if (fit != by_size_.end() && round_up(fit->second, alignment) + size > fit->second + fit->first) {
    fit = by_size_.lower_bound({size + alignment - 1, 0});
  }
  if (fit == by_size_.end()) return std::nullopt;
  const Range hole = {fit->second, fit->second + fit->first};
  const std::size_t first = round_up(hole.begin, alignment);
  const Range rest = {first + size, hole.end};
  if (first != hole.begin && rest.size() != 0) insert(rest);
  reshape(hole, first == hole.begin ? rest : Range{hole.begin, first});
  return first;
}

Range Holes::give(Range range) {
  const auto next = ends_.lower_bound(range.begin);
  std::optional<Range> below;
  std::optional<Range> above;
  if (next != ends_.begin() && std::prev(next)->second == range.begin)
    below = {std::prev(next)->first, range.begin};
  if (next != ends_.end() && next->first == range.end) above = {range.end, next->second};
  const Range merged = {below.value_or(range).begin, above.value_or(range).end};
  if (below && above) remove(*above);
  if (below || above) {
    reshape(below ? *below : *above, merged);
  } else {
    insert(merged);
  }
  return merged;
}

}  // namespace twinmem::detail
