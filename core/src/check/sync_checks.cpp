#include "check/sync_checks.hpp"

#include <algorithm>
#include <utility>

#include "base/host_memory.hpp"
#include "base/naming.hpp"
#include "base/warnings.hpp"
#include "check/function_hooks.hpp"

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

SyncChecks::SyncChecks(Checker& checker, const Block& block)
    : checker_(checker),
      name_(block.name),
      mirror_(block.device.first),
      bytes_(block.bytes),
      device_(block.device_id),
      simulated_(checker.streams().backend().traits().simulated) {
  if (!simulated_) checker.reader().prepare(device_);
  state_.emplace(block, simulated_);
}

void SyncChecks::stop() noexcept {
  const MirrorReader::Lock reading = checker_.reader().lock();
  const Lock lock(mutex_);
  state_.reset();
}

std::optional<Mistake> SyncChecks::first_stale_on_host(const StreamRef& last_use) {
  checker_.streams().wait(last_use);
  compare_now({0, bytes_});
  std::optional<Mistake> mistake;
  with_state([&](State& state) {
    // `free` reads the first words of an allocation.
    constexpr std::size_t skipped = 32;
    const Range words = {skipped, bytes_ / SideComparison::word_bytes * SideComparison::word_bytes};
    const std::optional<std::size_t> stale = state.sides.comparison().first_stale(Side::Host, words, {});
    if (stale)
      mistake =
          with_block_details({Mistake::Kind::StaleReadAfterRelease, Side::Host,
                              as_offset(state.sides.comparison().round_to_words({*stale, *stale}).begin)});
  });
  return mistake;
}

Mistake SyncChecks::with_block_details(Mistake mistake) {
  if (mistake.kind == Mistake::Kind::StaleRead && mistake.side == Side::Device)
    reported_read_on_device_ = true;
  if (!mistake.sync && mistake.kind != Mistake::Kind::Overwrite) mistake.sync = last_sync_;
  mistake.style = style_;
  return mistake;
}

void SyncChecks::report(std::optional<Mistake> mistake) const {
  if (mistake) checker_.mistakes().report(name_, std::move(*mistake));
}

bool SyncChecks::compare_now(const Range& range) {
  Range words = {};
  std::uint64_t copies_before = 0;
  const MirrorReader::Lock reading = simulated_ ? MirrorReader::Lock() : checker_.reader().lock();
  with_state([&](State& state) {
    words = state.sides.comparison().round_to_words(range);
    copies_before = completed_copies_;
    if (simulated_) state.sides.compare(words);
  });
  if (simulated_ || words.size() == 0) return true;
  bool current = true;
  const auto compare = [&](const Range& part, const std::byte* fetched) {
    with_state([&](State& state) {
      // Bytes that were fetched before an upload ended would look like changes.
      current = completed_copies_ == copies_before;
      if (current) state.sides.compare(part, fetched);
    });
  };
  return checker_.reader().read_now(device_, mirror_, words, compare) && current;
}

void SyncChecks::compare_in_order(std::span<const Range> ranges, const StreamRef& stream,
                                  std::function<std::optional<Mistake>(State&)> check) {
  RangeSet merged;
  for (const Range& range : ranges) merged.insert(range);
  const std::vector<Range> parts = merged.within({0, bytes_});
  if (parts.empty()) return;
  const auto self = shared_from_this();
  const auto finish = [self, check = std::move(check)] {
    std::optional<Mistake> mistake;
    self->with_state([&](State& state) {
      mistake = check(state);
      if (mistake) mistake = self->with_block_details(*mistake);
    });
    self->report(std::move(mistake));
  };
  const auto compare = [self](const Range& part, const std::byte* fetched) {
    self->with_state([&](State& state) {
      fetched != nullptr ? state.sides.compare_fetched(part, fetched)
                         : state.sides.compare(state.sides.comparison().round_to_words(part));
    });
  };
  if (!simulated_) return checker_.reader().read_in_order(device_, mirror_, parts, stream, compare, finish);
  const auto work = [=] {
    or_warn("check mode", [&] {
      for (const Range& part : parts) compare(part, nullptr);
      finish();
    });
  };
  stream ? checker_.streams().backend().streams().enqueue(stream.native, work) : work();
}

/// Does the part of a check that needs the device, and so cannot hold the lock. On a GPU, that is to compare
/// the window of the access. Where CUDA must not be called, the access goes unchecked.
void SyncChecks::prepare_check(SideAccess& access) {
  if (access.side == Side::Device) return;
  Accessor::Kind& accessor = access.accessor.kind;
  bool compared = true;
  with_state(
      [&](State& state) { compared = state.sides.compared_around(Side::Host, access.possible).has_value(); });
  if (!compared && accessor == Accessor::Kind::Program) update_function_hooks();
  if (!simulated_ && (accessor != Accessor::Kind::Program || (!compared && is_called_by_driver())))
    accessor = Accessor::Kind::Unchecked;
  if (compared || accessor != Accessor::Kind::Program) return;
  if (access.reads && !access.writes) {
    with_state([](State& state) { state.accesses.remember_pending_uploads(); });
    checker_.queued_work().wait_briefly();
  }
  if (simulated_) return;
  Range window = access.possible;
  with_state([&](State& state) { window = state.sides.next_window(Side::Host, access.possible); });
  if (compare_now(window)) {
    with_state([&](State& state) { state.sides.set_compared(Side::Host, window); });
  } else {
    accessor = Accessor::Kind::Unchecked;
  }
}

bool SyncChecks::protects(Side side, const void* address, bool writes) {
  const Lock lock(mutex_);
  const PageProtection* const pages = state_ ? state_->sides.pages(side) : nullptr;
  return pages != nullptr && pages->access_at(address) < (writes ? PageAccess::ReadWrite : PageAccess::Read);
}

void SyncChecks::handle_fault(Side side, MemoryAccess access, const void* address, void* context) {
  std::optional<SideAccess> located;
  with_state([&](State& state) {
    // An access that began on the open page before this one faults at the start of this one.
    constexpr std::size_t narrow = 4;
    const std::byte* const before = static_cast<const std::byte*>(address) - 1;
    if (access.first == address && address_of(address) % system_page() == 0 &&
        address != state.sides.first(side) && access.most_bytes <= 64 &&
        state.sides.pages(side)->access_at(before) != PageAccess::None) {
      access.least_bytes = std::min(access.least_bytes, narrow);
    }
    located = state.accesses.locate(side, access);
  });
  if (!located) return;
  prepare_check(*located);
  std::optional<Mistake> mistake;
  with_state([&](State& state) {
    mistake = state.accesses.check(*located);
    if (mistake) {
      mistake = with_block_details(*mistake);
    } else if (state.accesses.resume(*located, address, context)) {
      Checker::note_step(shared_from_this(), *located);
    }
  });
  checker_.note_open(shared_from_this());
  // The access faults again if it needs more than `check` has opened, so the warning handler may use the
  // block.
  report(std::move(mistake));
}

void SyncChecks::end_step(const SideAccess& access) noexcept {
  with_state([&](State& state) { state.accesses.end_step(access); });
}

Range SyncChecks::open_for_call(Side side, const MemoryAccess& access, bool permanently) {
  std::optional<SideAccess> located;
  with_state([&](State& state) { located = state.accesses.locate(side, access); });
  if (!located) return {};
  prepare_check(*located);
  std::optional<Mistake> mistake;
  with_state([&](State& state) {
    mistake = state.accesses.check(*located);
    if (mistake) mistake = with_block_details(*mistake);
    state.accesses.open_for_call(*located, permanently);
  });
  checker_.note_open(shared_from_this());
  report(std::move(mistake));
  return located->possible;
}

void SyncChecks::end_call(Side side, const Range& range) noexcept {
  or_warn("check mode", [&] {
    with_state([&](State& state) { state.sides.end_call(side, range); });
    checker_.note_open(shared_from_this());
  });
}

bool SyncChecks::close() noexcept {
  bool again = false;
  or_warn("check mode", [&] {
    with_state([&](State& state) {
      if (!simulated_ && refetches_.is_used_up()) {
        state.sides.leave_open();
        again = true;
        return;
      }
      constexpr std::chrono::microseconds typical_refetch(100);
      refetches_.spend(typical_refetch);
      state.accesses.close();
      again = simulated_ && !state.sides.unwatched().empty();
    });
  });
  return again;
}

void SyncChecks::before_sync(Side to, std::span<const Range> ranges, const StreamRef& stream) {
  const SourceLine line = line_of_call();
  bool suspect = false;
  std::optional<PastSync> earlier;
  with_state([&](State& state) {
    earlier = std::exchange(last_sync_, PastSync{to, bounds_of(ranges), line});
    // The host's changes alone show whether the device's need to be fetched.
    state.sides.compare_host_writes();
    const SideComparison::SyncEffect effect = state.sides.comparison().effect_of_sync(to, ranges);
    suspect = (to == Side::Host ? effect.first_lost : effect.first_new).has_value();
  });
  if (!suspect) return;
  compare_in_order(ranges, stream, [=, copied = std::vector(ranges.begin(), ranges.end())](State& state) {
    return overwrite_by(state.sides.comparison(), to, copied, line, earlier);
  });
}

std::uint64_t SyncChecks::begin_copy(Side to, std::vector<Range> ranges, bool pageable,
                                     const StreamRef& stream) {
  protect_checked_blocks();
  before_sync(to, ranges, stream);
  std::uint64_t id = 0;
  with_state([&](State& state) {
    const Range bounds = bounds_of(ranges);
    id = state.copies.add({to, std::move(ranges), line_of_call(), pageable});
    if (pageable) state.sides.open_for_call(Side::Host, bounds, false);
  });
  return id;
}

void SyncChecks::remove_copy(std::uint64_t id) noexcept {
  std::optional<Range> opened;
  with_state([&](State& state) {
    const PendingCopies::Copy* const copy = state.copies.find(id);
    if (copy != nullptr && copy->pageable) opened = copy->bounds();
    state.copies.remove(id);
  });
  if (opened) end_call(Side::Host, *opened);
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
  with_state([&](State& state) {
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
    with_state([&](State& state) {
      const PendingCopies::Copy* const copy = state.copies.find(id);
      if (copy == nullptr) return;
      ++completed_copies_;
      state.sides.read_host(copy->bounds(), [&](const std::byte* host) {
        // On a GPU, that is the only trace of a kernel that has read a mirror which was never uploaded.
        const bool unset = !reported_read_on_device_ && copy->to == Side::Host &&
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
  with_state([](State& state) { state.sides.compare_host_writes(); });
}

void SyncChecks::after_replay(Side to, std::span<const Range> ranges, bool checked, const StreamRef& stream) {
  const SourceLine line = line_of_call();
  bool suspect = false;
  std::optional<PastSync> earlier;
  with_state([&](State& state) {
    earlier = std::exchange(last_sync_, PastSync{to, bounds_of(ranges), line});
    suspect = checked && to == Side::Host && state.sides.comparison().effect_of_sync(to, ranges).first_lost;
  });
  if (!suspect) return;
  // After the graph, the host holds what the device held at the download.
  const auto check = [=, self = shared_from_this(), copied = std::vector(ranges.begin(), ranges.end())] {
    std::optional<Mistake> mistake;
    self->with_state([&](State& state) {
      state.sides.read_host(bounds_of(copied), [&](const std::byte* host) {
        for (const Range& range : copied) state.sides.comparison().compare_downloaded(range, host);
        mistake = overwrite_by(state.sides.comparison(), to, copied, line, earlier);
        for (const Range& range : copied) state.sides.mark_synced(range);
      });
      if (mistake) mistake = self->with_block_details(*mistake);
    });
    self->report(std::move(mistake));
  };
  checker_.streams().backend().streams().enqueue(stream.native, [check] { or_warn("check mode", check); });
}

void SyncChecks::set_style(SyncStyle style) noexcept {
  const Lock lock(mutex_);
  if (style_ != SyncStyle::DualView) style_ = style;
}

void SyncChecks::before_read(const DeclaredRead& read, const StreamRef& stream) {
  if (simulated_ && !read.every_byte) return;  // The faults of the kernel show which bytes it reads.
  protect_checked_blocks();
  const auto find = [read, launch = launch_clock.load()](State& state) {
    const SideComparison& comparison = state.sides.comparison();
    const std::optional<std::size_t> stale = comparison.first_stale(read.side, read.range, launch);
    return stale && (read.every_byte || !comparison.any_current_on_device(read.range)) ? stale : std::nullopt;
  };
  bool suspect = read.side == Side::Host;
  with_state([&](State& state) {
    state.sides.compare_host_writes();
    suspect = suspect || find(state);
  });
  if (!suspect) return;
  compare_in_order(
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
  with_state([&](State& state) {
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
  with_state([&](State& state) {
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
  with_state([&](State& state) {
    state.sides.compare_host_writes();
    SideComparison& comparison = state.sides.comparison();
    if (const std::optional<std::size_t> dropped = comparison.first_missing_change(Side::Device, range)) {
      mistake =
          with_block_details({Mistake::Kind::DroppedWrite, Side::Host, as_offset(*dropped), line_of_call()});
      comparison.allow_loss(Side::Device, range);
    }
  });
  report(std::move(mistake));
}

bool SyncChecks::has_time_for_skipped_sync() {
  const Lock lock(mutex_);
  return !skipped_syncs_.is_used_up();
}

void SyncChecks::check_skipped_sync(Side to, const Range& range, CallSite site) {
  const auto start = TimeShare::Clock::now();
  bool suspect = false;
  with_state([&](State& state) {
    state.sides.compare_host_writes();
    suspect = to == Side::Host || state.sides.comparison().first_missing_change(to, range);
  });
  std::optional<Mistake> mistake;
  if (suspect && compare_now(range)) {
    with_state([&](State& state) {
      if (const std::optional<std::size_t> missing =
              state.sides.comparison().first_missing_change(to, range)) {
        mistake = with_block_details({Mistake::Kind::SkippedSync, to, as_offset(*missing)});
        if (site.file != nullptr) mistake->line = copy_of(site);
        state.sides.comparison().forget(range);
      }
    });
  }
  with_state([&](State&) { skipped_syncs_.spend(TimeShare::Clock::now() - start); });
  report(std::move(mistake));
}

void SyncChecks::allow_loss(const Range& range) {
  compare_now(range);
  with_state([&](State& state) {
    for (const Side side : {Side::Host, Side::Device}) state.sides.comparison().allow_loss(side, range);
  });
  protect_checked_blocks();
}

void SyncChecks::forget(const Range& range) {
  compare_now(range);
  with_state([&](State& state) { state.sides.comparison().forget(range); });
}

void SyncChecks::set_ignored(const Range& range, bool ignored) {
  with_state([&](State& state) { state.sides.set_ignored(range, ignored); });
}

void SyncChecks::inherit(SyncObserver& old) {
  auto& from = static_cast<SyncChecks&>(old);  // NOLINT(*-static-cast-downcast)
  from.compare_now({0, from.bytes_});
  compare_now({0, bytes_});
  // No other thread knows this block yet, so its own lock is not needed.
  from.with_state([&](State& state) {
    if (state_) state_->sides.comparison().copy_state(state.sides.comparison());
    style_ = from.style_;
    last_sync_ = from.last_sync_;
  });
}

}  // namespace twinmem::detail
