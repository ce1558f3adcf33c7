#include "check/sync_state.hpp"

#include <utility>
#include <vector>

#include "base/warnings.hpp"

namespace twinmem::detail {

SyncState::SyncState(Checker& checker, const Block& block)
    : checker_(checker),
      name_(block.name),
      mirror_(block.device.first),
      bytes_(block.bytes),
      device_(block.device_id),
      simulated_(checker.streams().backend().traits().simulated) {
  if (!simulated_) checker.reader().prepare(device_);
  locked_.emplace(block, simulated_);
}

void SyncState::stop() noexcept {
  const MirrorReader::Lock reading = checker_.reader().lock();
  const Lock lock(mutex_);
  locked_.reset();
}

Mistake SyncState::Locked::with_block_details(Mistake mistake) {
  if (mistake.kind == Mistake::Kind::StaleRead && mistake.side == Side::Device)
    reported_read_on_device = true;
  if (!mistake.sync && mistake.kind != Mistake::Kind::Overwrite) mistake.sync = last_sync;
  mistake.style = style;
  return mistake;
}

void SyncState::report(std::optional<Mistake> mistake) const {
  if (mistake) checker_.mistakes().report(name_, std::move(*mistake));
}

bool SyncState::compare_now(const Range& range) {
  Range words = {};
  std::uint64_t copies_before = 0;
  const MirrorReader::Lock reading = simulated_ ? MirrorReader::Lock() : checker_.reader().lock();
  with_lock([&](Locked& state) {
    words = state.sides.comparison().round_to_words(range);
    copies_before = state.completed_copies;
    if (simulated_) state.sides.compare(words);
  });
  if (simulated_ || words.size() == 0) return true;
  bool current = true;
  const auto compare = [&](const Range& part, const std::byte* fetched) {
    with_lock([&](Locked& state) {
      // Bytes that were fetched before an upload ended would look like changes.
      current = state.completed_copies == copies_before;
      if (current) state.sides.compare(part, fetched);
    });
  };
  return checker_.reader().read_now(device_, mirror_, words, compare) && current;
}

void SyncState::compare_in_order(std::span<const Range> ranges, const StreamRef& stream,
                                 std::function<std::optional<Mistake>(Locked&)> check) {
  RangeSet merged;
  for (const Range& range : ranges) merged.insert(range);
  const std::vector<Range> parts = merged.within({0, bytes_});
  if (parts.empty()) return;
  const auto self = shared_from_this();
  const auto finish = [self, check = std::move(check)] {
    std::optional<Mistake> mistake;
    self->with_lock([&](Locked& state) {
      mistake = check(state);
      if (mistake) mistake = state.with_block_details(*mistake);
    });
    self->report(std::move(mistake));
  };
  const auto compare = [self](const Range& part, const std::byte* fetched) {
    self->with_lock([&](Locked& state) {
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

void SyncState::inherit(SyncState& old) {
  old.compare_now({0, old.bytes_});
  compare_now({0, bytes_});
  // No other thread knows this block yet, so its own lock is not needed.
  old.with_lock([&](Locked& state) {
    if (!locked_) return;
    locked_->sides.comparison().copy_state(state.sides.comparison());
    locked_->style = state.style;
    locked_->last_sync = state.last_sync;
  });
}

}  // namespace twinmem::detail
