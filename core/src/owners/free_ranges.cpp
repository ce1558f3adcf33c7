#include "owners/free_ranges.hpp"

#include "base/sizes.hpp"

namespace twinmem::detail {

void FreeRanges::insert(const Range& unused) {
  const auto added = ends_.emplace(unused.begin, unused.end).first;
  try {
    by_size_.emplace(unused.size(), unused.begin);
  } catch (...) {
    ends_.erase(added);
    throw;
  }
}

void FreeRanges::remove(const Range& unused) noexcept {
  ends_.erase(unused.begin);
  by_size_.erase({unused.size(), unused.begin});
}

void FreeRanges::remove_within(const Range& range) noexcept {
  for (auto next = ends_.lower_bound(range.begin); next != ends_.end() && next->first < range.end;) {
    const auto unused = *next++;
    remove({unused.first, unused.second});
  }
}

void FreeRanges::replace(const Range& from, const Range& to) noexcept {
  if (to.size() == 0) return remove(from);
  auto by_begin = ends_.extract(from.begin);
  by_begin.key() = to.begin;
  by_begin.mapped() = to.end;
  ends_.insert(std::move(by_begin));
  auto by_size = by_size_.extract({from.size(), from.begin});
  by_size.value() = {to.size(), to.begin};
  by_size_.insert(std::move(by_size));
}

std::optional<std::size_t> FreeRanges::allocate(std::size_t size, std::size_t alignment) {
  auto fit = by_size_.lower_bound({size, 0});
  if (fit != by_size_.end() && round_up(fit->second, alignment) + size > fit->second + fit->first) {
    fit = by_size_.lower_bound({size + alignment - 1, 0});
  }
  if (fit == by_size_.end()) return std::nullopt;
  const Range unused = {fit->second, fit->second + fit->first};
  const std::size_t first = round_up(unused.begin, alignment);
  const Range rest = {first + size, unused.end};
  if (first != unused.begin && rest.size() != 0) insert(rest);
  replace(unused, first == unused.begin ? rest : Range{unused.begin, first});
  return first;
}

Range FreeRanges::deallocate(Range range) {
  const auto next = ends_.lower_bound(range.begin);
  std::optional<Range> below;
  std::optional<Range> above;
  if (next != ends_.begin() && std::prev(next)->second == range.begin)
    below = {std::prev(next)->first, range.begin};
  if (next != ends_.end() && next->first == range.end) above = {range.end, next->second};
  const Range merged = {below.value_or(range).begin, above.value_or(range).end};
  if (below && above) remove(*above);
  if (below || above) {
    replace(below ? *below : *above, merged);
  } else {
    insert(merged);
  }
  return merged;
}

}  // namespace twinmem::detail
