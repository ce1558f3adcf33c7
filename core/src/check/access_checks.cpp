#include "check/access_checks.hpp"

#include <algorithm>
#include <utility>

#include "base/host_memory.hpp"
#include "base/naming.hpp"
#include "base/sizes.hpp"
#include "tracking/validity.hpp"

namespace twinmem::detail {

SideAccess AccessChecks::locate(Side side, const MemoryAccess& access) {
  const auto offset_of = [&](std::size_t bytes) {
    const std::uintptr_t address = address_of(access.first) + std::min(bytes, max_bytes);
    return std::min(bytes_,
                    std::max(address, address_of(sides_.first(side))) - address_of(sides_.first(side)));
  };
  const std::size_t begin = offset_of(0);
  // An access beside the array lies on the page of its first or last byte.
  const std::size_t nearest = std::min(begin, bytes_ - 1);
  return {side,
          {begin, offset_of(access.least_bytes)},
          {nearest, std::max(nearest + 1, offset_of(access.most_bytes))},
          access.reads,
          access.writes,
          access.copies,
          access.may_discard_lanes,
          Accessor::current()};
}

Range AccessChecks::compare_around(const SideAccess& access) {
  const Side side = access.side;
  // Host code may stand in for kernels, so an access to one side says that the other must be looked at again.
  // A loop that copies between the sides would switch at every element, so the switches are limited.
  constexpr unsigned most_switches = 8;
  if (simulated_ && access.accessor.kind == Accessor::Kind::Program &&
      std::exchange(side_in_use_, side) == other(side) && side_switches_++ < most_switches) {
    close(other(side));
  }
  if (const std::optional<Range> compared = sides_.compared_around(side, access.possible)) return *compared;
  const bool unchecked = access.accessor.kind == Accessor::Kind::Unchecked;
  if (side == Side::Device) {
    sides_.compare_host_writes();
    if (unchecked || !sides_.comparison().any_stale(Side::Device)) return whole();
  }
  const Range window = sides_.next_window(side, access.possible);
  if (simulated_ && !unchecked) {
    sides_.compare(sides_.comparison().round_to_words(window));
    sides_.set_compared(side, window);
  } else if (!simulated_) {
    sides_.compare(sides_.comparison().round_to_words(window));
    if (access.writes) sides_.expect_overwrite_on_host(window);
  }
  return window;
}

/// A compiler loads whole vectors to use every second or third value, as for one member of an array of
/// structures. A vector of stale and current words is therefore not reported where those alternate.
bool AccessChecks::may_discard_stale_lanes(const SideAccess& access) {
  constexpr std::size_t word = SideComparison::word_bytes;
  constexpr std::size_t reach = 256;
  constexpr int most_changes = 4;
  if (!access.may_discard_lanes) return false;
  const auto count_changes = [&](const Range& range) {
    int changes = 0;
    std::optional<bool> before;
    for (std::size_t at = range.begin; at + word <= range.end; at += word) {
      const bool stale =
          sides_.comparison().first_stale(access.side, {at, at + word}, access.accessor.launch).has_value();
      changes += std::exchange(before, stale) == !stale ? 1 : 0;
    }
    return changes;
  };
  const Range& loaded = access.possible;
  return count_changes(loaded) != 0 &&
         count_changes({loaded.begin - std::min(loaded.begin / word * word, reach),
                        std::min(bytes_, loaded.end + reach)}) >= most_changes;
}

std::optional<Mistake> AccessChecks::find_mistake(const SideAccess& access) {
  const Side side = access.side;
  if (suppressed_[index_of(side)] || access.certain.size() == 0) return std::nullopt;
  // Stream work may use the bytes before a copy that is queued behind it.
  if (side == Side::Host && access.accessor.kind == Accessor::Kind::Program) {
    const PendingCopies::Copy* copy = copies_.latest_on_stream(access.certain, access.writes);
    if (awaited_at_call_ != count_protecting_calls()) awaited_uploads_.clear();
    for (const PendingCopies::Copy& upload : awaited_uploads_) {
      if (copy == nullptr && access.writes && upload.overlaps(access.certain)) copy = &upload;
    }
    if (copy != nullptr) {
      return Mistake{.kind = Mistake::Kind::PendingCopy,
                     .side = side,
                     .offset = static_cast<std::ptrdiff_t>(access.certain.begin),
                     .call = copy->is_sync ? "" : "copy",
                     .sync = PastSync{copy->to, copy->bounds(), copy->site}};
    }
  }
  SideComparison& comparison = sides_.comparison();
  const auto first_stale = [&] {
    return comparison.first_stale(side, access.certain, access.accessor.launch);
  };
  if (!access.reads || !first_stale()) return std::nullopt;
  // The other side may still be open, and may have changed since the window was compared.
  if (simulated_) sides_.compare(comparison.round_to_words(access.certain));
  const std::optional<std::size_t> stale = first_stale();
  if (!stale || may_discard_stale_lanes(access)) return std::nullopt;
  Mistake mistake = {
      comparison.was_replaced_by_unset(*stale) ? Mistake::Kind::UnsetRead : Mistake::Kind::StaleRead, side,
      static_cast<std::ptrdiff_t>(*stale)};
  if (access.accessor.call.file != nullptr) {
    mistake.line = copy_of(access.accessor.call);
    mistake.call = "kernel";
  }
  return mistake;
}

std::optional<Mistake> AccessChecks::check(const SideAccess& access) {
  const Side side = access.side;
  const LaunchTime launch = access.accessor.launch;
  const bool was_compared = sides_.compared_around(side, access.possible).has_value();
  const Range window = compare_around(access);
  if (access.accessor.kind == Accessor::Kind::Unchecked) {
    sides_.open(side, window, access.needs(), launch);
    return std::nullopt;
  }
  std::optional<Mistake> mistake = find_mistake(access);
  if (mistake) suppress_warnings(side);
  PageProtection* const pages = sides_.pages(side);
  if (pages == nullptr) return mistake;
  // A single step finds its window open already, as far as it can be.
  if (simulated_ && was_compared &&
      !sides_.comparison().stale_bounds(side, pages->round_to_pages(access.possible)).empty())
    return mistake;

  std::vector<Range> blocked;
  if (side == Side::Host) {
    blocked = copies_.within(PendingCopies::Stage::Downloading, window);
    if (access.writes) {
      std::ranges::copy(copies_.within(PendingCopies::Stage::Uploading, window), std::back_inserter(blocked));
      // No fault shows whether the host also overwrites the bytes that cannot be protected.
      for (const Range& range : sides_.unwatched().within(whole())) sides_.expect_overwrite_on_host(range);
    }
  }
  sides_.open_current_pages(side, window, access.needs(), launch, blocked);
  return mistake;
}

void AccessChecks::remember_pending_uploads() {
  if (awaited_at_call_ != count_protecting_calls()) awaited_uploads_.clear();
  awaited_at_call_ = count_protecting_calls();
  if (awaited_uploads_.empty()) awaited_uploads_ = copies_.uploads_on_streams();
}

void AccessChecks::suppress_warnings(Side side) {
  suppressed_[index_of(side)] = true;
  sides_.comparison().allow_loss(side, whole());
  sides_.open(side, whole(), PageAccess::Read, {});
}

/// While a page is open for one thread's step, other threads can write to it unseen. That matters only where
/// they write the values that were there, and then all of each page must count as overwritten.
void AccessChecks::stop_stepping() {
  stepping_stopped_ = true;
  for (const SideAccess& write : std::exchange(stepped_writes_, {})) {
    sides_.comparison().mark_overwritten(write.side, sides_.pages(write.side)->round_to_pages(write.possible),
                                         write.accessor.launch);
  }
}

bool AccessChecks::resume(SideAccess& access, const void* address, void* context) {
  constexpr std::size_t widest_step = 128;
  const Side side = access.side;
  const LaunchTime launch = access.accessor.launch;
  PageProtection& pages = *sides_.pages(side);
  const bool repeats = access.possible.size() > widest_step;
  if (!repeats && pages.access_at(address) >= access.needs()) return false;

  // The bytes that follow a fault's address are only an estimate, so no other page is opened for them.
  const std::size_t offset =
      std::min(bytes_ - 1, std::max(address_of(address), address_of(sides_.first(side))) -
                               address_of(sides_.first(side)));
  const Range touched = pages.round_to_pages(repeats ? access.possible : Range{offset, offset + 1});
  const bool steps = !repeats && !suppressed_[index_of(side)] && !stepping_stopped_ &&
                     budget_.take(side, touched.begin) && begin_single_step(context);
  if (access.writes) {
    access.overwrites_stale = sides_.comparison().first_stale(side, access.certain, launch).has_value();
    if (!access.copies) sides_.comparison().mark_written_for_certain(side, access.certain, launch);
    sides_.comparison().mark_overwritten(side, steps ? access.possible : touched, launch);
  }
  if (!steps) {
    sides_.open(side, touched, access.needs(), launch);
    return false;
  }

  if (access.writes) {
    sides_.expect_write(side, touched, launch);
    stepped_writes_.push_back(access);
  }
  pages.allow_briefly(touched, PageAccess::ReadWrite);
  return true;
}

void AccessChecks::end_step(const SideAccess& access) {
  constexpr unsigned most_unchanging_writes = 4;
  const Side side = access.side;
  if (access.overwrites_stale && !sides_.has_changed(side, access.certain) &&
      ++unchanging_writes_ == most_unchanging_writes)
    stop_stepping();
  sides_.pages(side)->restore(access.possible);
}

void AccessChecks::open_for_call(const SideAccess& access, bool permanently) {
  if (access.writes)
    sides_.comparison().mark_overwritten(access.side, access.possible, access.accessor.launch);
  sides_.open_for_call(access.side, access.possible, permanently);
}

void AccessChecks::close(Side side) {
  sides_.close(side);
  suppressed_[index_of(side)] = false;
}

void AccessChecks::close() {
  // Writes that no fault shows must get their time before the next launch does.
  if (simulated_) sides_.compare_unwatched();
  close(Side::Host);
  close(Side::Device);
  side_in_use_.reset();
  side_switches_ = 0;
  budget_.renew();
  stepping_stopped_ = false;
  unchanging_writes_ = 0;
  stepped_writes_.clear();
}

}  // namespace twinmem::detail
