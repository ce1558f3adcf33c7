#include "check/watched_sides.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/sizes.hpp"

// ThreadSanitizer's runtime defines these functions.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreReadsBegin(const char* file,
                                                                                   int line);
extern "C" [[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreReadsEnd(const char* file, int line);
// NOLINTEND(readability-identifier-naming)

namespace twinmem::detail {

WatchedSides::Readable::Readable(PageProtection* pages, const Range& range) : pages_(pages), range_(range) {
  if (pages_ != nullptr) pages_->allow_briefly(range_, PageAccess::Read);
  if (AnnotateIgnoreReadsBegin != nullptr) AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
}

WatchedSides::Readable::~Readable() {
  if (AnnotateIgnoreReadsEnd != nullptr) AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
  if (pages_ != nullptr) pages_->restore(range_);
}

WatchedSides::WatchedSides(const Memory& host, const Memory& device, std::size_t bytes, bool simulated)
    : bytes_(bytes),
      simulated_(simulated),
      sides_{State{host.first}, State{device.first}},
      comparison_(bytes, simulated) {
  comparison_.start(host.first);
  for (const Side side : {Side::Host, Side::Device}) {
    const Memory& memory = side == Side::Host ? host : device;
    if (memory.edges) state(side).pages.emplace(memory.first, bytes, *memory.edges);
    if (side == Side::Device && !simulated) continue;
    const Range watched = memory.edges ? pages(side)->protectable() : Range{0, 0};
    for (const Range& rest : {Range{0, watched.begin}, Range{watched.end, bytes}}) {
      if (rest.size() != 0) unwatched_.insert(comparison_.round_to_words(rest));
    }
  }
}

void WatchedSides::compare(const Range& words, const std::byte* fetched) {
  const std::vector<Range> unwatched = unwatched_.within(words);
  for (const Range& part : unwatched) {
    comparison_.set_write_time(Side::Host, part, launch_clock);
    if (!pages(Side::Device) || !pages(Side::Device)->protectable().contains(part))
      comparison_.set_write_time(Side::Device, part, launch_clock + 1);
  }
  const std::byte* const device = simulated_ ? first(Side::Device) + words.begin : fetched;
  {
    const Readable host_pages(pages(Side::Host), words);
    const Readable device_pages(pages(Side::Device), words);
    comparison_.compare(words, first(Side::Host), device);
  }
  for (const Range& part : ignored_.within(words)) comparison_.forget(part);
  if (device == nullptr) return;
  if (!simulated_) {
    for (const Range& part : unwatched) comparison_.prefer_host(part);
  }
  for (const Range& part : host_later_.within(words)) comparison_.mark_overwritten(Side::Host, part, {});
  host_later_.erase(words);
}

void WatchedSides::compare_fetched(const Range& range, const std::byte* fetched) {
  constexpr std::size_t word_bytes = SideComparison::word_bytes;
  for (std::size_t begin = range.begin; begin < range.end;) {
    const std::size_t whole_words_end = range.end / word_bytes * word_bytes;
    const bool is_whole = begin % word_bytes == 0 && begin < whole_words_end;
    const Range part = {begin,
                        is_whole ? whole_words_end : std::min(range.end, round_up(begin + 1, word_bytes))};
    const std::byte* const bytes = fetched + (begin - range.begin);
    begin = part.end;
    if (is_whole) {
      compare(part, bytes);
      continue;
    }
    const Range word = comparison_.round_to_words(part);
    std::array<std::byte, word_bytes> merged = {};
    std::memcpy(merged.data(), comparison_.snapshot(Side::Device) + word.begin, word.size());
    std::memcpy(merged.data() + (part.begin - word.begin), bytes, part.size());
    compare(word, merged.data());
  }
}

void WatchedSides::compare_host_writes() {
  RangeSet changed = unwatched_;
  changed.insert(host_writes_);
  for (const Range& range : changed.within(whole())) compare(comparison_.round_to_words(range));
  if (host_writes_.empty()) return;
  host_writes_ = {};
  if (!pages(Side::Host)) return;
  for (const Range& range : pages(Side::Host)->writable()) host_writes_.insert(range);
}

void WatchedSides::compare_unwatched() {
  const bool watches_device =
      pages(Side::Device)->protectable() == whole() && state(Side::Device).open_permanently.empty();
  for (const Range& range : unwatched_.within(whole())) {
    if (!watches_device || has_changed(Side::Host, range)) compare(range);
  }
}

bool WatchedSides::has_changed(Side side, const Range& range) {
  const Readable readable(pages(side), range);
  return std::memcmp(comparison_.snapshot(side) + range.begin, first(side) + range.begin, range.size()) != 0;
}

Range WatchedSides::next_window(Side side, const Range& access) {
  constexpr unsigned most_doublings = 6;
  const std::size_t size = (16 * kib) << std::min(state(side).windows++, most_doublings);
  const Range window = {access.begin / size * size, std::min(bytes_, round_up(access.end, size))};
  return pages(side) ? pages(side)->round_to_pages(window) : window;
}

std::optional<Range> WatchedSides::compared_around(Side side, const Range& access) const {
  const Range near = {access.begin - std::min(access.begin, mib), access.end + mib};
  for (const Range& compared : state(side).compared.within(near)) {
    if (compared.contains(access)) return compared;
  }
  return std::nullopt;
}

/// With no protection, twinmem cannot know what the side overwrites.
void WatchedSides::lose_protection(Side side) {
  state(side).any_open = true;
  comparison_.forget(whole());
  expect_write(side, whole(), launch_clock + 1);
  if (side == Side::Host) host_later_.insert(whole());
}

void WatchedSides::expect_write(Side side, const Range& range, LaunchTime launch) {
  comparison_.set_write_time(side, range, side == Side::Host ? launch_clock.load() : launch);
  if (side == Side::Host) host_writes_.insert(range);
}

void WatchedSides::expect_overwrite_on_host(const Range& range) {
  comparison_.mark_overwritten(Side::Host, range, {});
  host_later_.insert(range);
  expect_write(Side::Host, range, {});
}

void WatchedSides::mark_synced(const Range& range, bool unset) {
  unset ? comparison_.mark_replaced_by_unset(range, first(Side::Host))
        : comparison_.mark_synced(range, first(Side::Host));
  host_later_.erase(range);
}

void WatchedSides::set_ignored(const Range& range, bool ignored) {
  if (ignored == ignored_.overlaps(range) && (!ignored || ignored_.within(range) == std::vector{range}))
    return;
  if (ignored) {
    ignored_.insert(range);
    comparison_.forget(range);
  } else {
    compare_host_writes();
    ignored_.erase(range);
    expect_overwrite_on_host(range);
  }
}

void WatchedSides::open(Side side, const Range& range, PageAccess access, LaunchTime launch) {
  PageProtection* const protection = pages(side);
  if (protection == nullptr) return;
  state(side).any_open = true;
  if (access == PageAccess::ReadWrite) expect_write(side, protection->round_to_pages(range), launch);
  if (!protection->allow(range, access)) lose_protection(side);
}

void WatchedSides::open_current_pages(Side side, const Range& window, PageAccess access, LaunchTime launch,
                                      std::span<const Range> blocked) {
  if (!pages(side)) return;
  RangeSet current;
  current.insert(window);
  for (const Range& stale : comparison_.stale_bounds(side, window))
    current.erase(pages(side)->round_to_pages(stale));
  for (const Range& range : blocked) current.erase(pages(side)->round_to_pages(range));
  for (const Range& range : current.within(window)) open(side, range, access, launch);
}

void WatchedSides::close(Side side, const Range& range) {
  State& own = state(side);
  if (!own.pages) return;
  RangeSet closed;
  closed.insert(range);
  for (const Range& opened : own.open_permanently.within(whole())) closed.erase(opened);
  for (const Range& opened : own.opened_for_calls) closed.erase(own.pages->round_to_pages(opened));
  for (const Range& part : closed.within(range)) {
    if (!own.pages->set(part, PageAccess::None)) return lose_protection(side);
  }
}

void WatchedSides::close(Side side) {
  if (std::exchange(state(side).any_open, false)) close(side, whole());
  state(side).compared = {};
  state(side).windows = 0;
}

void WatchedSides::leave_open() {
  if (pages(Side::Host) == nullptr) return;
  for (const Range& range : pages(Side::Host)->writable()) expect_overwrite_on_host(range);
}

void WatchedSides::open_for_call(Side side, const Range& range, bool permanently) {
  State& own = state(side);
  if (!own.pages) return;
  if (permanently) {
    own.open_permanently.insert(own.pages->round_to_pages(range));
    unwatched_.insert(comparison_.round_to_words(own.pages->round_to_pages(range)));
  } else {
    own.opened_for_calls.push_back(range);
  }
  open(side, range, PageAccess::ReadWrite, launch_clock + 1);
}

void WatchedSides::end_call(Side side, const Range& range) {
  std::vector<Range>& opened_for_calls = state(side).opened_for_calls;
  const auto found = std::ranges::find(opened_for_calls, range);
  if (found == opened_for_calls.end()) return;
  opened_for_calls.erase(found);
  state(side).any_open = true;
  // The call's first and last page may hold stale bytes of the rest of the array.
  for (const Range& stale : comparison_.stale_bounds(side, pages(side)->round_to_pages(range)))
    close(side, stale);
}

}  // namespace twinmem::detail
