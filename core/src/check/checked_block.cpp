#include "check/checked_block.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/host_memory.hpp"
#include "base/protection_bypass.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

constexpr std::byte margin_byte{0xCB};
constexpr std::byte poison_byte{0xFF};  // Floats of any width read this as NaN.

}  // namespace

CheckedBlock::CheckedSide::CheckedSide(std::byte* memory, std::size_t bytes, std::size_t front_margin,
                                       std::optional<int> on, bool is_host_memory)
    : first(memory),
      margin(std::min(front_margin, system_page())),
      tail(front_margin == 0 ? 0 : round_up(bytes + least_margin, system_page()) - bytes),
      device(on) {
  if (is_host_memory) protection.emplace(memory, bytes, front_margin != 0);
}

CheckedBlock::CheckedBlock(Checker& checker, const BlockView& block, BlockFlags flags,
                           std::size_t front_margin, std::string_view label, SourceLine site)
    : checker_(checker),
      label_(label),
      site_(std::move(site)),
      placement_(block.placement),
      bytes_(block.bytes),
      front_margin_(front_margin),
      adopted_(flags.adopted),
      uncertain_bytes_(flags.uncertain_bytes),
      shadow_(block.bytes) {
  const BackendTraits& traits = checker.streams().backend().traits();
  mirrored_ = traits.discrete && !block.one_sided() && !block.one_address();
}

std::string CheckedBlock::describe(std::ptrdiff_t offset) const {
  const std::string origin =
      site_.file.empty() ? "" : fmt::format(", {} at {}", adopted_ ? "adopted" : "allocated", text_of(site_));
  return fmt::format("byte {} of {} ({}{})", offset,
                     label_.empty() ? "an unlabelled block" : fmt::format("'{}'", label_),
                     format_bytes(bytes_), origin);
}

std::optional<CheckedBlock::CheckedSide>& CheckedBlock::side_at(const void* address) {
  std::optional<CheckedSide>& host = sides_[index_of(Side::Host)];
  const bool on_host = host && address_of(address) + host->margin - address_of(host->first) <
                                   host->margin + bytes_ + host->tail;
  return on_host ? host : sides_[index_of(Side::Device)];
}

std::string CheckedBlock::describe(const void* address) const {
  const CheckedSide& checked = *const_cast<CheckedBlock*>(this)->side_at(address);  // NOLINT(*-const-cast)
  return describe(static_cast<const std::byte*>(address) - checked.first);
}

std::array<FillPatterns::Pattern, 2> CheckedBlock::margins(const CheckedSide& checked) const {
  return {{{checked.first - checked.margin, checked.margin, margin_byte},
           {checked.first + bytes_, checked.tail, margin_byte}}};
}

void CheckedBlock::add_side(Side side, std::byte* first, bool own) {
  const BackendTraits& traits = checker_.streams().backend().traits();
  const bool by_kernels =
      traits.discrete && !traits.simulated && (side == Side::Device || placement_.kind == AllocKind::Unified);
  const std::optional<int> device = by_kernels ? std::optional<int>(placement_.device_id) : std::nullopt;
  // Adopted memory has no margins, so only a host array that has a mirror, and can be stale, is checked.
  if (!own && (side == Side::Device || !mirrored_)) return;
  const std::scoped_lock fill_lock(fill_mutex_);
  if (own) {
    const CheckedSide shape(first, bytes_, front_margin_, device, false);
    const auto [before, after] = margins(shape);
    // A new mirror is poisoned, so that old contents cannot be mistaken for synced data.
    const std::array patterns = {before, after, FillPatterns::Pattern{first, bytes_, poison_byte}};
    checker_.patterns().fill(std::span(patterns).first(side == Side::Device ? 3 : 2), device);
  }
  const Checker::Lock lock = checker_.lock();
  const CheckedSide& checked =
      sides_[index_of(side)].emplace(first, bytes_, own ? front_margin_ : 0, device, !by_kernels);
  // The last bytes of an adopted array may belong to a neighbouring allocation.
  const std::size_t foreign_bytes = own ? 0 : uncertain_bytes_;
  if (!own) sides_[index_of(side)]->protection.emplace(first, bytes_ - foreign_bytes, false);
  checker_.add_range(first - checked.margin, checked.margin + bytes_ + checked.tail - foreign_bytes,
                     shared_from_this());
  protect();
}

void CheckedBlock::attach(const BlockView& block) {
  if (block.host != nullptr && !sides_[index_of(Side::Host)]) add_side(Side::Host, block.host, !adopted_);
  if (block.device != nullptr && !block.one_address()) {
    add_side(Side::Device, block.device, block.record->device_extent != nullptr);
  }
}

void CheckedBlock::drop_side(Side side) noexcept {
  std::optional<CheckedSide>& checked = sides_[index_of(side)];
  if (checked) checker_.remove_range(checked->first - checked->margin, *this);
  checked.reset();
}

void CheckedBlock::detach_mirror(const StreamRef& last_use) noexcept {
  or_warn("check mode", [&] { checker_.streams().wait(last_use); });
  check_margins(true);
  const std::scoped_lock fill_lock(fill_mutex_);
  const Checker::Lock lock = checker_.lock();
  drop_side(Side::Device);
}

void CheckedBlock::protect() noexcept {
  const bool discrete = checker_.streams().backend().traits().discrete;
  for (const Side side : {Side::Host, Side::Device}) {
    std::optional<CheckedSide>& checked = sides_[index_of(side)];
    if (!checked || !checked->protection) continue;
    if (side == Side::Host && !released_ && !bypassed_) {
      protect_host({0, bytes_});
    } else if (bypassed_ || (released_ ? misuse_reported_ : !discrete || exposed_)) {
      checked->protection->unprotect();
    } else {
      try {
        RangeSet all;
        all.insert({0, bytes_});
        checked->protection->set(checked->protection->round_to_pages({0, bytes_}), all, {});
      } catch (const std::bad_alloc&) {
        checked->protection->unprotect();
      }
    }
  }
}

void CheckedBlock::protect_host(const Range& changed) noexcept {
  std::optional<CheckedSide>& checked = sides_[index_of(Side::Host)];
  if (!checked || !checked->protection || released_ || bypassed_) return;
  const Range window = checked->protection->round_to_pages(changed);
  if (window.size() == 0) return;
  try {
    using Stage = PendingCopies::Stage;
    RangeSet forbidden;
    RangeSet read_only;
    for (const Range& range : stale_.within(window)) forbidden.insert(range);
    for (const Range& range : copies_.within(Stage::Downloading, window)) forbidden.insert(range);
    for (const Range& range : copies_.within(Stage::Uploading, window)) read_only.insert(range);
    for (const auto& allowed : {excused_.within(window), copies_.within(Stage::InLibrary, window)}) {
      for (const Range& range : allowed) {
        forbidden.erase(range);
        read_only.erase(range);
      }
    }
    checked->protection->set(window, forbidden, read_only);
  } catch (const std::bad_alloc&) {
    checked->protection->unprotect();
  }
}

bool CheckedBlock::protects(const void* address) {
  const CheckedSide& checked = *side_at(address);
  return checked.protection && checked.protection->covers(address);
}

bool CheckedBlock::begin_bypass() noexcept {
  const bool was_bypassed = std::exchange(bypassed_, true);
  protect();
  return !was_bypassed;
}

void CheckedBlock::end_bypass() noexcept {
  bypassed_ = false;
  protect();
}

std::string CheckedBlock::handle_fault(const void* address) {
  CheckedSide& checked = *side_at(address);
  const bool on_host = &checked == (sides_[0] ? &*sides_[0] : nullptr);
  if (checked.protection) checked.protection->unprotect();
  const auto offset = static_cast<std::size_t>(static_cast<const std::byte*>(address) - checked.first);
  std::string warning;
  if (released_) {
    if (!std::exchange(misuse_reported_, true))
      warning = fmt::format("check: use after release: {}", describe(address));
  } else if (!on_host) {
    if (!std::exchange(exposed_, true)) {
      warning = fmt::format(
          "check: the host touched device memory outside stream work, which would crash on a GPU: {}",
          describe(address));
    }
  } else {
    // A fault beyond the block's end is on the page of its last byte, and so counts as an access to that
    // byte.
    const Range byte = {std::min(offset, bytes_ - 1), std::min(offset, bytes_ - 1) + 1};
    if (const PendingCopies::Copy* const copy = copies_.latest_on_stream(byte)) {
      warning = fmt::format(
          "check: the host {} {} while the {} from {} may still be using it; wait for its stream first",
          copy->to == Side::Host ? "used" : "wrote", describe(address),
          copy->to == Side::Host ? "to_host" : "to_device", text_of(copy->site));
    }
    if (warning.empty() && stale_.overlaps(byte)) {
      warning = fmt::format(
          "check: the host used {}, which is current only on the device{}; call on_host first",
          describe(address), made_stale_at_.file.empty() ? "" : " since " + text_of(made_stale_at_));
    }
    if (excused_.overlaps(byte)) warning.clear();
    if (!warning.empty()) excused_.insert({0, bytes_});
  }
  protect();
  return warning;
}

void CheckedBlock::update_protection(Validity& validity) noexcept {
  const std::optional<Range> changed = validity.take_changed_bounds();
  if (!mirrored_ || !changed) return;
  try {
    const std::vector<Range> stale = validity.stale(Side::Host, *changed);
    const Checker::Lock lock = checker_.lock();
    const std::vector<Range> before = stale_.within(*changed);
    if (stale == before) return;
    RangeSet fresh;
    stale_.erase(*changed);
    for (const Range& range : stale) {
      stale_.insert(range);
      fresh.insert(range);
    }
    for (const Range& range : before) fresh.erase(range);
    if (!fresh.empty()) made_stale_at_ = copy_of(current_site);
    for (const Range& range : fresh.within(*changed)) excused_.erase(range);
    protect_host(*changed);
  } catch (const std::bad_alloc&) {
    const Checker::Lock lock = checker_.lock();
    stale_ = {};
    protect();
  }
}

void CheckedBlock::expose_to_host() noexcept {
  const Checker::Lock lock = checker_.lock();
  if (!std::exchange(exposed_, true)) protect();
}

void CheckedBlock::skip_checks_at_release() noexcept {
  const Checker::Lock lock = checker_.lock();
  abandoned_ = true;
}

void CheckedBlock::check_margins(bool device_too) noexcept {
  std::vector<std::string> warnings;
  or_warn("check mode", [&] {
    const std::scoped_lock fill_lock(fill_mutex_);
    if (const Checker::Lock lock = checker_.lock(); released_) return;
    const ProtectionBypass bypass;
    for (const Side side : {Side::Host, Side::Device}) {
      std::optional<CheckedSide>& checked = sides_[index_of(side)];
      if (!checked || checked->margin == 0 || (checked->device && !device_too)) continue;
      for (std::size_t end = 0; end < 2; ++end) {
        if (checked->overrun_reported.at(end)) continue;
        const std::byte* const changed =
            checker_.patterns().first_change({&margins(*checked).at(end), 1}, checked->device);
        if (changed == nullptr) continue;
        checked->overrun_reported.at(end) = true;
        warnings.push_back(fmt::format(
            "check: a write {} of a block, on the {}: {}", end == 0 ? "before the start" : "past the end",
            side == Side::Host ? "host" : "device", describe(changed - checked->first)));
      }
    }
  });
  for (const std::string& warning : warnings) warn(warning);
}

bool CheckedBlock::release(const StreamRef& last_use) noexcept {
  bool keeps = false;
  if (const Checker::Lock lock = checker_.lock(); !abandoned_) {
    keeps = std::ranges::any_of(sides_, [](const auto& checked) { return checked && checked->margin != 0; });
  }
  keeps = keeps && or_warn("check mode", [&] { checker_.streams().wait(last_use); });
  if (keeps) check_margins(true);
  {
    const HostShadow::Lock shadow_lock = shadow_.lock();
    shadow_.disable();
  }

  std::unique_lock fill_lock(fill_mutex_);
  Checker::Lock lock = checker_.lock();
  copies_.clear();
  stale_ = {};
  exposed_ = true;
  for (const Side side : {Side::Host, Side::Device}) {
    if (const auto& checked = sides_[index_of(side)]; checked && (!keeps || checked->margin == 0))
      drop_side(side);
  }
  protect();
  lock.unlock();
  // Page protection does not stop a real kernel, so the memory is poisoned too.
  bool poisoned = true;
  try {
    for (const auto& checked : sides_) {
      if (checked)
        checker_.patterns().fill(std::array{FillPatterns::Pattern{checked->first, bytes_, poison_byte}},
                                 checked->device);
    }
  } catch (const std::exception&) {
    poisoned = false;
  }
  lock.lock();
  released_ = true;
  misuse_reported_ = !poisoned;  // Memory that is not poisoned would look as if it had been written.
  bypassed_ = false;
  protect();
  return keeps;
}

void CheckedBlock::finish() noexcept {
  std::string warning;
  or_warn("check mode", [&] {
    const std::scoped_lock fill_lock(fill_mutex_);
    Checker::Lock lock = checker_.lock();
    const bool reported = std::exchange(misuse_reported_, true);
    protect();
    lock.unlock();
    for (const auto& checked : sides_) {
      if (!checked || reported || !warning.empty()) continue;
      const std::array patterns = {FillPatterns::Pattern{checked->first, bytes_, poison_byte}};
      if (const std::byte* const changed = checker_.patterns().first_change(patterns, checked->device)) {
        warning = fmt::format("check: a write after release: {}", describe(changed - checked->first));
      }
    }
  });
  if (!warning.empty()) warn(warning);
  const std::scoped_lock fill_lock(fill_mutex_);
  const Checker::Lock lock = checker_.lock();
  drop_side(Side::Host);
  drop_side(Side::Device);
}

std::uint64_t CheckedBlock::begin_copy(Side to, std::vector<Range> ranges, bool after_all_work) {
  check_margins(after_all_work);

  PendingCopies::Copy copy = {to, std::move(ranges), copy_of(current_site)};
  const Range bounds = copy.bounds();
  const Checker::Lock lock = checker_.lock();
  for (const Range& range : copy.ranges) excused_.erase(range);
  const std::uint64_t id = copies_.add(std::move(copy));
  protect_host(bounds);
  return id;
}

void CheckedBlock::remove_copy(std::uint64_t id) noexcept {
  const Checker::Lock lock = checker_.lock();
  const PendingCopies::Copy* const copy = copies_.find(id);
  if (copy == nullptr) return;
  const Range bounds = copy->bounds();
  copies_.remove(id);
  protect_host(bounds);
}

void CheckedBlock::submit_copy(std::uint64_t id, const StreamRef& stream) {
  if (!stream) return complete_copy(id);
  {
    const Checker::Lock lock = checker_.lock();
    copies_.set_on_stream(id, true);
    protect_host(copies_.find(id)->bounds());
  }
  // The stream itself removes the protection, so the program may wait for the stream in any way.
  checker_.streams().backend().streams().enqueue(
      stream.native, [self = shared_from_this(), id] { self->complete_copy(id); });
}

void CheckedBlock::complete_copy(std::uint64_t id) noexcept {
  const HostShadow::Lock shadow_lock = shadow_.lock();
  try {
    std::vector<Range> ranges;
    const std::byte* host = nullptr;
    if (const Checker::Lock lock = checker_.lock(); shadow_.enabled()) {
      const PendingCopies::Copy* const copy = copies_.find(id);
      if (copy == nullptr) return;
      ranges = copy->ranges;
      copies_.set_on_stream(id, false);
      host = sides_[index_of(Side::Host)]->first;
      protect_host(copy->bounds());
    }
    for (const Range& range : ranges) shadow_.store(host, range);
  } catch (const std::bad_alloc&) {
    shadow_.clear();
  }
  remove_copy(id);
}

void CheckedBlock::stop_comparing() noexcept {
  const HostShadow::Lock shadow_lock = shadow_.lock();
  shadow_.disable();
}

/// Warns if the host has changed bytes that tracking believes to be the same on both sides.
void CheckedBlock::report_untracked_write(const Range& range, Validity& validity) {
  HostShadow::Lock shadow_lock = shadow_.lock();
  RangeSet comparable;
  for (const Range& part : shadow_.stored_within(range)) comparable.insert(part);
  for (const Side side : {Side::Host, Side::Device}) {
    for (const Range& part : validity.stale(side, range)) comparable.erase(part);
  }
  Checker::Lock lock = checker_.lock();
  using enum PendingCopies::Stage;
  for (const PendingCopies::Stage stage : {InLibrary, Uploading, Downloading}) {
    for (const Range& part : copies_.within(stage, range)) comparable.erase(part);
  }
  for (const Range& part : excused_.within(range)) comparable.erase(part);
  const std::byte* const host = sides_[index_of(Side::Host)]->first;
  lock.unlock();

  const std::optional<std::ptrdiff_t> first = shadow_.update(host, comparable.within(range));
  shadow_lock.unlock();
  if (!first) return;
  warn(
      fmt::format("check: the device access at {} gets a stale mirror: the host wrote {} since it was "
                  "synced, and tracking was not told; use on_host or mark_modified",
                  text_of(copy_of(current_site)), describe(*first)));
}

void CheckedBlock::before_read(Side side, const Range& range, Validity& validity) {
  if (mirrored_ && side == Side::Device) report_untracked_write(range, validity);
}

void CheckedBlock::allow_host_use(const Range& range) {
  const Checker::Lock lock = checker_.lock();
  excused_.insert(range);
  protect_host(range);
}

void CheckedBlock::wrote(Side side, const Range& range) {
  if (!mirrored_ || side != Side::Host) return;
  const Checker::Lock lock = checker_.lock();
  stale_.erase(range);
  excused_.erase(range);
  protect_host(range);
}

}  // namespace twinmem::detail
