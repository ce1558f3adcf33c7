#include "check/sync_checks.hpp"

#include <algorithm>
#include <utility>

#include "base/naming.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

/// Returns the line of the public call that this thread is in. The stack is not searched, since the caller
/// may hold a block's lock.
SourceLine line_of_call() { return copy_of(current_site.file != nullptr ? current_site : own_kernels_site); }

Range bounds_of(std::span<const Range> ranges) { return {ranges.front().begin, ranges.back().end}; }

std::ptrdiff_t as_offset(std::size_t offset) { return static_cast<std::ptrdiff_t>(offset); }

std::optional<Mistake> overwrite_by(const SideComparison& comparison, Side to, std::span<const Range> ranges,
                                    const SourceLine& line, const std::optional<PastSync>& earlier) {
  const SideComparison::SyncEffect effect = comparison.effect_of_sync(to, ranges);
  if (!effect.first_new || !effect.first_lost) return std::nullopt;
  return Mistake{Mistake::Kind::Overwrite, to, as_offset(*effect.first_lost), line, {}, earlier};
}

}  // namespace

SyncChecks::SyncChecks(Checker& checker, const SyncState::Block& block)
    : checker_(checker),
      state_(std::make_shared<SyncState>(checker, block)),
      faults_(std::make_shared<FaultChecks>(checker, state_)) {}

std::optional<Mistake> SyncChecks::first_stale_on_host(const StreamRef& last_use) {
  checker_.streams().wait(last_use);
  state_->compare_now({0, state_->bytes()});
  std::optional<Mistake> mistake;
  state_->with_lock([&](State& state) {
    // `free` reads the first words of an allocation.
    constexpr std::size_t skipped = 32;
    const Range words = {skipped, state_->bytes() / SideComparison::word_bytes * SideComparison::word_bytes};
    const std::optional<std::size_t> stale = state.sides.comparison().first_stale(Side::Host, words, {});
    if (stale)
      mistake = state.with_block_details(
          {Mistake::Kind::StaleReadAfterRelease, Side::Host,
           as_offset(state.sides.comparison().round_to_words({*stale, *stale}).begin)});
  });
  return mistake;
}

void SyncChecks::before_sync(Side to, std::span<const Range> ranges, const StreamRef& stream) {
  const SourceLine line = line_of_call();
  bool suspect = false;
  std::optional<PastSync> earlier;
  state_->with_lock([&](State& state) {
    earlier = std::exchange(state.last_sync, PastSync{to, bounds_of(ranges), line});
    // The host's changes alone show whether the device's need to be fetched.
    state.sides.compare_host_writes();
    const SideComparison::SyncEffect effect = state.sides.comparison().effect_of_sync(to, ranges);
    suspect = (to == Side::Host ? effect.first_lost : effect.first_new).has_value();
  });
  if (!suspect) return;
  state_->compare_in_order(ranges, stream,
                           [=, copied = std::vector(ranges.begin(), ranges.end())](State& state) {
                             return overwrite_by(state.sides.comparison(), to, copied, line, earlier);
                           });
}

std::uint64_t SyncChecks::begin_copy(Side to, std::vector<Range> ranges, bool pageable,
                                     const StreamRef& stream) {
  protect_checked_blocks();
  before_sync(to, ranges, stream);
  std::uint64_t id = 0;
  state_->with_lock([&](State& state) {
    const Range bounds = bounds_of(ranges);
    id = state.copies.add({to, std::move(ranges), line_of_call(), pageable});
    if (pageable) state.sides.open_for_call(Side::Host, bounds, false);
  });
  return id;
}

void SyncChecks::remove_copy(std::uint64_t id) noexcept {
  std::optional<Range> opened;
  state_->with_lock([&](State& state) {
    const PendingCopies::Copy* const copy = state.copies.find(id);
    if (copy != nullptr && copy->pageable) opened = copy->bounds();
    state.copies.remove(id);
  });
  if (opened) faults_->end_call(Side::Host, *opened);
}

void SyncChecks::end_on_stream(Side to, const StreamRef& stream, std::function<void()> end) {
  const int downloads = to == Side::Host ? 1 : 0;
  // The stream itself makes the call, so the program may wait for the stream in any way.
  checker_.streams().backend().streams().enqueue(
      stream.native, [self = shared_from_this(), end = std::move(end), downloads] {
        end();
        self->checker_.queued_work().pending_downloads() -= downloads;
      });
  checker_.queued_work().pending_downloads() += downloads;
}

void SyncChecks::submit_copy(std::uint64_t id, const StreamRef& stream) {
  bool pending = false;
  Side to = Side::Device;
  state_->with_lock([&](State& state) {
    const PendingCopies::Copy& copy = *state.copies.find(id);
    pending = stream && !copy.pageable;
    to = copy.to;
    if (pending) state.copies.set_on_stream(id);
  });
  if (pending) {
    end_on_stream(to, stream, [this, id] { complete_copy(id); });
  } else {
    // A pageable copy has waited for its stream already, and the driver may still hold its last bytes.
    if (stream) checker_.streams().wait(stream);
    complete_copy(id);
  }
  protect_checked_blocks();
}

void SyncChecks::complete_copy(std::uint64_t id) noexcept {
  or_warn("check mode", [&] {
    state_->with_lock([&](State& state) {
      const PendingCopies::Copy* const copy = state.copies.find(id);
      if (copy == nullptr) return;
      ++state.completed_copies;
      state.sides.read_host(copy->bounds(), [&](const std::byte* host) {
        // On a GPU, that is the only trace of a kernel that has read a mirror which was never uploaded.
        const bool unset = !state.reported_read_on_device && copy->to == Side::Host &&
                           std::ranges::all_of(copy->ranges, [&](const Range& range) {
                             return SideComparison::is_unset_on_device(range, host);
                           });
        for (const Range& range : copy->ranges) state.sides.mark_synced(range, unset);
      });
    });
  });
  remove_copy(id);
}

void SyncChecks::before_replay(Side to, std::span<const Range> ranges, const StreamRef& stream) {
  if (to == Side::Device) return before_sync(to, ranges, stream);
  state_->with_lock([](State& state) { state.sides.compare_host_writes(); });
}

void SyncChecks::after_replay(Side to, std::span<const Range> ranges, bool checked, const StreamRef& stream) {
  const SourceLine line = line_of_call();
  bool suspect = false;
  std::optional<PastSync> earlier;
  state_->with_lock([&](State& state) {
    earlier = std::exchange(state.last_sync, PastSync{to, bounds_of(ranges), line});
    suspect = checked && to == Side::Host && state.sides.comparison().effect_of_sync(to, ranges).first_lost;
  });
  if (!suspect) return;
  // After the graph, the host holds what the device held at the download.
  const auto check = [=, self = shared_from_this(), copied = std::vector(ranges.begin(), ranges.end())] {
    std::optional<Mistake> mistake;
    self->state_->with_lock([&](State& state) {
      state.sides.read_host(bounds_of(copied), [&](const std::byte* host) {
        for (const Range& range : copied) state.sides.comparison().compare_downloaded(range, host);
        mistake = overwrite_by(state.sides.comparison(), to, copied, line, earlier);
        for (const Range& range : copied) state.sides.mark_synced(range);
      });
      if (mistake) mistake = state.with_block_details(*mistake);
    });
    self->state_->report(std::move(mistake));
  };
  checker_.streams().backend().streams().enqueue(stream.native, [check] { or_warn("check mode", check); });
}

void SyncChecks::set_style(SyncStyle style) noexcept {
  state_->with_lock([&](State& state) {
    if (state.style != SyncStyle::DualView) state.style = style;
  });
}

void SyncChecks::before_read(const DeclaredRead& read, const StreamRef& stream) {
  if (state_->simulated() && !read.every_byte) return;  // The faults of the kernel show which bytes it reads.
  protect_checked_blocks();
  const auto find = [read, launch = launch_clock.load()](State& state) {
    const SideComparison& comparison = state.sides.comparison();
    const std::optional<std::size_t> stale = comparison.first_stale(read.side, read.range, launch);
    return stale && (read.every_byte || !comparison.any_current_on_device(read.range)) ? stale : std::nullopt;
  };
  bool suspect = read.side == Side::Host;
  state_->with_lock([&](State& state) {
    state.sides.compare_host_writes();
    suspect = suspect || find(state);
  });
  if (!suspect) return;
  state_->compare_in_order(
      {&read.range, 1}, stream,
      [=, line = line_of_call(), call = std::string(read.call)](State& state) -> std::optional<Mistake> {
        const std::optional<std::size_t> stale = find(state);
        if (!stale) return std::nullopt;
        // The kernel that follows a tracked access would report the same bytes again.
        state.sides.comparison().forget(read.range);
        return Mistake{Mistake::Kind::StaleRead, read.side, as_offset(*stale), line, call};
      });
}

void SyncChecks::before_write(Side side, const Range& range) {
  state_->with_lock([&](State& state) {
    if (side == Side::Host) return state.sides.expect_overwrite_on_host(range);
    state.sides.compare_host_writes();
    state.sides.comparison().mark_overwritten(side, range, launch_clock + 1);
  });
  protect_checked_blocks();
}

void SyncChecks::after_queued_write(const Range& range, bool every_byte, const StreamRef& stream) {
  // The program may use the bytes that such work leaves alone, so no access to the range can be reported.
  if (!every_byte) return end_on_stream(Side::Host, stream, [] {});
  std::uint64_t id = 0;
  state_->with_lock([&](State& state) {
    id = state.copies.add(
        {.to = Side::Host, .ranges = {range}, .site = line_of_call(), .pageable = false, .is_sync = false});
    state.copies.set_on_stream(id);
  });
  try {
    end_on_stream(Side::Host, stream, [this, id] { remove_copy(id); });
  } catch (...) {
    remove_copy(id);
    throw;
  }
  protect_checked_blocks();
}

void SyncChecks::before_tracked_download(const Range& range) {
  std::optional<Mistake> mistake;
  state_->with_lock([&](State& state) {
    state.sides.compare_host_writes();
    SideComparison& comparison = state.sides.comparison();
    if (const std::optional<std::size_t> dropped = comparison.first_missing_change(Side::Device, range)) {
      mistake = state.with_block_details(
          {Mistake::Kind::DroppedWrite, Side::Host, as_offset(*dropped), line_of_call()});
      comparison.allow_loss(Side::Device, range);
    }
  });
  state_->report(std::move(mistake));
}

bool SyncChecks::has_time_for_skipped_sync() {
  bool has_time = false;
  state_->with_lock([&](State& state) { has_time = !state.skipped_syncs.is_used_up(); });
  return has_time;
}

void SyncChecks::check_skipped_sync(Side to, const Range& range, CallSite site) {
  const auto start = TimeShare::Clock::now();
  bool suspect = false;
  state_->with_lock([&](State& state) {
    state.sides.compare_host_writes();
    suspect = to == Side::Host || state.sides.comparison().first_missing_change(to, range);
  });
  std::optional<Mistake> mistake;
  if (suspect && state_->compare_now(range)) {
    state_->with_lock([&](State& state) {
      if (const std::optional<std::size_t> missing =
              state.sides.comparison().first_missing_change(to, range)) {
        mistake = state.with_block_details({Mistake::Kind::SkippedSync, to, as_offset(*missing)});
        if (site.file != nullptr) mistake->line = copy_of(site);
        state.sides.comparison().forget(range);
      }
    });
  }
  state_->with_lock([&](State& state) { state.skipped_syncs.spend(TimeShare::Clock::now() - start); });
  state_->report(std::move(mistake));
}

void SyncChecks::allow_loss(const Range& range) {
  state_->compare_now(range);
  state_->with_lock([&](State& state) {
    for (const Side side : {Side::Host, Side::Device}) state.sides.comparison().allow_loss(side, range);
  });
  protect_checked_blocks();
}

void SyncChecks::forget(const Range& range) {
  state_->compare_now(range);
  state_->with_lock([&](State& state) { state.sides.comparison().forget(range); });
}

void SyncChecks::set_ignored(const Range& range, bool ignored) {
  state_->with_lock([&](State& state) { state.sides.set_ignored(range, ignored); });
}

void SyncChecks::inherit(SyncObserver& old) {
  state_->inherit(*static_cast<SyncChecks&>(old).state_);  // NOLINT(*-static-cast-downcast)
}

}  // namespace twinmem::detail
