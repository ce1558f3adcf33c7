// What passes between a watched block's sides: pending copies, and the shadow that they leave.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/warnings.hpp"
#include "check/watch.hpp"

namespace twinmem::detail {

std::uint64_t Watch::begin_copy(Side to, std::vector<Range> ranges, bool after_all_work) {
  inspect_margins(after_all_work);

  PendingCopies::Copy copy = {to, std::move(ranges), copy_of(current_site)};
  const Range bounds = copy.bounds();
  const Checker::Lock lock = checker_.lock();
  for (const Range& range : copy.ranges) excused_.erase(range);
  const std::uint64_t id = copies_.add(std::move(copy));
  protect_host(bounds);
  return id;
}

void Watch::forget_copy(std::uint64_t id) noexcept {
  const Checker::Lock lock = checker_.lock();
  const PendingCopies::Copy* const copy = copies_.find(id);
  if (copy == nullptr) return;
  const Range bounds = copy->bounds();
  copies_.remove(id);
  protect_host(bounds);
}

void Watch::submit_copy(std::uint64_t id, const StreamRef& stream) {
  if (!stream) return complete_copy(id);
  {
    const Checker::Lock lock = checker_.lock();
    copies_.set_on_stream(id, true);
    protect_host(copies_.find(id)->bounds());
  }
  // The stream lifts the protection itself, so any way of waiting for it will do.
  checker_.streams().backend().streams().enqueue(
      stream.native, [self = shared_from_this(), id] { self->complete_copy(id); });
}

void Watch::complete_copy(std::uint64_t id) noexcept {
  const std::scoped_lock shadowing(shadow_mutex_);
  try {
    std::vector<Range> ranges;
    const std::byte* host = nullptr;
    if (const Checker::Lock lock = checker_.lock(); keeps_shadow_) {
      const PendingCopies::Copy* const copy = copies_.find(id);
      if (copy == nullptr) return;
      ranges = copy->ranges;
      copies_.set_on_stream(id, false);
      host = sides_[index_of(Side::Host)]->first;
      protect_host(copy->bounds());
    }
    if (!ranges.empty() && !shadow_) shadow_.reset(static_cast<std::byte*>(std::malloc(bytes_)));
    if (!ranges.empty() && !shadow_) throw std::bad_alloc();
    for (const Range& range : ranges) {
      std::memcpy(shadow_.get() + range.begin, host + range.begin, range.size());
      shadowed_.insert(range);
    }
  } catch (const std::bad_alloc&) {
    shadowed_ = {};
  }
  forget_copy(id);
}

void Watch::lose_sight() noexcept {
  const std::scoped_lock shadowing(shadow_mutex_);
  keeps_shadow_ = false;
  shadowed_ = {};
}

void Watch::report_untold_write(const Range& range, Validity& validity) {
  std::unique_lock shadowing(shadow_mutex_);
  RangeSet settled;
  for (const Range& part : shadowed_.within(range)) settled.insert(part);
  for (const Side side : {Side::Host, Side::Device}) {
    for (const Range& part : validity.stale(side, range)) settled.erase(part);
  }
  Checker::Lock lock = checker_.lock();
  using enum PendingCopies::Stage;
  for (const PendingCopies::Stage stage : {InLibrary, Uploading, Downloading}) {
    for (const Range& part : copies_.within(stage, range)) settled.erase(part);
  }
  for (const Range& part : excused_.within(range)) settled.erase(part);
  const std::byte* const host = sides_[index_of(Side::Host)]->first;
  lock.unlock();

  std::optional<std::ptrdiff_t> first;
  for (const Range& part : settled.within(range)) {
    if (std::memcmp(host + part.begin, shadow_.get() + part.begin, part.size()) == 0) continue;
    if (!first)
      first = std::mismatch(host + part.begin, host + part.end, shadow_.get() + part.begin).first - host;
    std::memcpy(shadow_.get() + part.begin, host + part.begin, part.size());
  }
  shadowing.unlock();
  if (!first) return;
  warn(
      fmt::format("check: the device access at {} gets a stale mirror: the host wrote {} since it was "
                  "synced, and tracking was not told; use on_host or mark_modified",
                  text_of(copy_of(current_site)), describe(*first)));
}

void Watch::before_read(Side side, const Range& range, Validity& validity) {
  if (mirrored_ && side == Side::Device) report_untold_write(range, validity);
}

void Watch::excuse(const Range& range) {
  const Checker::Lock lock = checker_.lock();
  excused_.insert(range);
  protect_host(range);
}

void Watch::wrote(Side side, const Range& range) {
  if (!mirrored_ || side != Side::Host) return;
  const Checker::Lock lock = checker_.lock();
  stale_.erase(range);
  excused_.erase(range);
  protect_host(range);
}

}  // namespace twinmem::detail
