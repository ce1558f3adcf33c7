// A block's sides: their protection, their margins, and their end.
#include "check/watch.hpp"

#include <fmt/core.h>

#include "base/host_memory.hpp"
#include "base/permit.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

constexpr std::byte margin_colour{0xCB};
constexpr std::byte nothing_colour{0xFF};  // NaN, as floats of any width

}  // namespace

Watch::WatchedSide::WatchedSide(std::byte* memory, std::size_t bytes, std::size_t lead, std::optional<int> on,
                                bool is_host_memory)
    : first(memory),
      margin(std::min(lead, system_page())),
      tail(lead == 0 ? 0 : round_up(bytes + least_margin, system_page()) - bytes),
      device(on) {
  if (is_host_memory) protection.emplace(memory, bytes, lead != 0);
}

Watch::Watch(Checker& checker, const BlockView& block, Marks marks, std::size_t lead, std::string_view label,
             SourceLine site)
    : checker_(checker),
      label_(label),
      site_(std::move(site)),
      placement_(block.placement),
      bytes_(block.bytes),
      lead_(lead),
      adopted_(marks.adopted) {
  const BackendTraits& traits = checker.streams().backend().traits();
  mirrored_ = traits.discrete && !block.one_sided() && !block.one_address();
}

std::string Watch::describe(std::ptrdiff_t offset) const {
  const std::string origin =
      site_.file.empty() ? "" : fmt::format(", {} at {}", adopted_ ? "adopted" : "allocated", text_of(site_));
  return fmt::format("byte {} of {} ({}{})", offset,
                     label_.empty() ? "an unlabelled block" : fmt::format("'{}'", label_), readable(bytes_),
                     origin);
}

std::optional<Watch::WatchedSide>& Watch::side_at(const void* address) {
  std::optional<WatchedSide>& host = sides_[index_of(Side::Host)];
  const bool on_host = host && address_of(address) + host->margin - address_of(host->first) <
                                   host->margin + bytes_ + host->tail;
  return on_host ? host : sides_[index_of(Side::Device)];
}

std::string Watch::describe(const void* address) const {
  const WatchedSide& watched = *const_cast<Watch*>(this)->side_at(address);  // NOLINT(*-const-cast)
  return describe(static_cast<const std::byte*>(address) - watched.first);
}

std::array<Painter::Stripe, 2> Watch::margins(const WatchedSide& watched) const {
  return {{{watched.first - watched.margin, watched.margin, margin_colour},
           {watched.first + bytes_, watched.tail, margin_colour}}};
}

void Watch::add_side(Side side, std::byte* first, bool own) {
  const BackendTraits& traits = checker_.streams().backend().traits();
  const bool by_kernels =
      traits.discrete && !traits.simulated && (side == Side::Device || placement_.kind == AllocKind::Unified);
  const std::optional<int> device = by_kernels ? std::optional<int>(placement_.device_id) : std::nullopt;
  // Of the user's own memory, only a host array that has a mirror can be stale.
  if (!own && (side == Side::Device || !mirrored_)) return;
  const std::scoped_lock painting(painting_);
  if (own) {
    const WatchedSide shape(first, bytes_, lead_, device, false);
    const auto [before, after] = margins(shape);
    // Fresh memory must never pass for synced data.
    const std::array stripes = {before, after, Painter::Stripe{first, bytes_, nothing_colour}};
    checker_.painter().paint(std::span(stripes).first(side == Side::Device ? 3 : 2), device);
  }
  const Checker::Lock lock = checker_.lock();
  const WatchedSide& watched =
      sides_[index_of(side)].emplace(first, bytes_, own ? lead_ : 0, device, !by_kernels);
  // An adopted array may have a loose tail.
  const std::size_t unsure = !own && bytes_ > loose_tail_bytes ? loose_tail_bytes : 0;
  if (!own) sides_[index_of(side)]->protection.emplace(first, bytes_ - unsure, false);
  checker_.enter(first - watched.margin, watched.margin + bytes_ + watched.tail - unsure, shared_from_this());
  protect();
}

void Watch::attach(const BlockView& block) {
  if (block.host != nullptr && !sides_[index_of(Side::Host)]) add_side(Side::Host, block.host, !adopted_);
  if (block.device != nullptr && !block.one_address()) {
    add_side(Side::Device, block.device, block.record->device_extent != nullptr);
  }
}

void Watch::drop_side(Side side) noexcept {
  std::optional<WatchedSide>& watched = sides_[index_of(side)];
  if (watched) checker_.leave(watched->first - watched->margin, *this);
  watched.reset();
}

void Watch::detach_mirror(const StreamRef& last_use) noexcept {
  or_warn("check mode", [&] { checker_.streams().wait(last_use); });
  inspect_margins(true);
  const std::scoped_lock painting(painting_);
  const Checker::Lock lock = checker_.lock();
  drop_side(Side::Device);
}

void Watch::protect() noexcept {
  const bool discrete = checker_.streams().backend().traits().discrete;
  for (const Side side : {Side::Host, Side::Device}) {
    std::optional<WatchedSide>& watched = sides_[index_of(side)];
    if (!watched || !watched->protection) continue;
    if (side == Side::Host && !released_ && !open_) {
      protect_host({0, bytes_});
    } else if (open_ || (released_ ? misuse_reported_ : !discrete || exposed_)) {
      watched->protection->open();
    } else {
      try {
        RangeSet all;
        all.insert({0, bytes_});
        watched->protection->set(watched->protection->around({0, bytes_}), all, {});
      } catch (const std::bad_alloc&) {
        watched->protection->open();
      }
    }
  }
}

void Watch::protect_host(const Range& changed) noexcept {
  std::optional<WatchedSide>& watched = sides_[index_of(Side::Host)];
  if (!watched || !watched->protection || released_ || open_) return;
  const Range window = watched->protection->around(changed);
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
    watched->protection->set(window, forbidden, read_only);
  } catch (const std::bad_alloc&) {
    watched->protection->open();
  }
}

bool Watch::protects(const void* address) {
  const WatchedSide& watched = *side_at(address);
  return watched.protection && watched.protection->covers(address);
}

bool Watch::open_for_now() noexcept {
  const bool was_open = std::exchange(open_, true);
  protect();
  return !was_open;
}

void Watch::close_again() noexcept {
  open_ = false;
  protect();
}

std::string Watch::fault(const void* address) {
  WatchedSide& watched = *side_at(address);
  const bool on_host = &watched == (sides_[0] ? &*sides_[0] : nullptr);
  if (watched.protection) watched.protection->open();
  const auto offset = static_cast<std::size_t>(static_cast<const std::byte*>(address) - watched.first);
  std::string complaint;
  if (released_) {
    if (!std::exchange(misuse_reported_, true))
      complaint = fmt::format("check: use after release: {}", describe(address));
  } else if (!on_host) {
    if (!std::exchange(exposed_, true)) {
      complaint = fmt::format(
          "check: the host touched device memory outside stream work, which would crash on a GPU: {}",
          describe(address));
    }
  } else {
    // Beyond the end, the page is protected for the sake of the block's last bytes.
    const Range byte = {std::min(offset, bytes_ - 1), std::min(offset, bytes_ - 1) + 1};
    if (const PendingCopies::Copy* const copy = copies_.on_stream_over(byte)) {
      complaint = fmt::format(
          "check: the host {} {} while the {} from {} may still be using it; wait for its stream first",
          copy->to == Side::Host ? "used" : "wrote", describe(address),
          copy->to == Side::Host ? "to_host" : "to_device", text_of(copy->site));
    }
    if (complaint.empty() && stale_.overlaps(byte)) {
      complaint = fmt::format(
          "check: the host used {}, which is current only on the device{}; call on_host first",
          describe(address), made_stale_at_.file.empty() ? "" : " since " + text_of(made_stale_at_));
    }
    if (excused_.overlaps(byte)) complaint.clear();
    if (!complaint.empty()) excused_.insert({0, bytes_});
  }
  protect();
  return complaint;
}

void Watch::follow(Validity& validity) noexcept {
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

void Watch::expose() noexcept {
  const Checker::Lock lock = checker_.lock();
  if (!std::exchange(exposed_, true)) protect();
}

void Watch::abandon() noexcept {
  const Checker::Lock lock = checker_.lock();
  abandoned_ = true;
}

void Watch::inspect_margins(bool device_too) noexcept {
  std::vector<std::string> complaints;
  or_warn("check mode", [&] {
    const std::scoped_lock painting(painting_);
    if (const Checker::Lock lock = checker_.lock(); released_) return;
    const Permit permit;
    for (const Side side : {Side::Host, Side::Device}) {
      std::optional<WatchedSide>& watched = sides_[index_of(side)];
      if (!watched || watched->margin == 0 || (watched->device && !device_too)) continue;
      for (std::size_t end = 0; end < 2; ++end) {
        if (watched->overrun_reported.at(end)) continue;
        const std::byte* const changed =
            checker_.painter().first_change({&margins(*watched).at(end), 1}, watched->device);
        if (changed == nullptr) continue;
        watched->overrun_reported.at(end) = true;
        complaints.push_back(fmt::format(
            "check: a write {} of a block, on the {}: {}", end == 0 ? "before the start" : "past the end",
            side == Side::Host ? "host" : "device", describe(changed - watched->first)));
      }
    }
  });
  for (const std::string& complaint : complaints) warn(complaint);
}

bool Watch::release(const StreamRef& last_use) noexcept {
  bool keeps = false;
  if (const Checker::Lock lock = checker_.lock(); !abandoned_) {
    keeps = std::ranges::any_of(sides_, [](const auto& watched) { return watched && watched->margin != 0; });
  }
  keeps = keeps && or_warn("check mode", [&] { checker_.streams().wait(last_use); });
  if (keeps) inspect_margins(true);
  {
    const std::scoped_lock shadowing(shadow_mutex_);
    keeps_shadow_ = false;
    shadow_.reset();
  }

  std::unique_lock painting(painting_);
  Checker::Lock lock = checker_.lock();
  copies_.clear();
  stale_ = {};
  exposed_ = true;
  for (const Side side : {Side::Host, Side::Device}) {
    if (const auto& watched = sides_[index_of(side)]; watched && (!keeps || watched->margin == 0))
      drop_side(side);
  }
  protect();
  lock.unlock();
  // Protection does not stop a real kernel.
  bool painted = true;
  try {
    for (const auto& watched : sides_) {
      if (watched)
        checker_.painter().paint(std::array{Painter::Stripe{watched->first, bytes_, nothing_colour}},
                                 watched->device);
    }
  } catch (const std::exception&) {
    painted = false;
  }
  lock.lock();
  released_ = true;
  misuse_reported_ = !painted;  // that would be taken for a write
  open_ = false;
  protect();
  return keeps;
}

void Watch::finish() noexcept {
  std::string complaint;
  or_warn("check mode", [&] {
    const std::scoped_lock painting(painting_);
    Checker::Lock lock = checker_.lock();
    const bool reported = std::exchange(misuse_reported_, true);
    protect();
    lock.unlock();
    for (const auto& watched : sides_) {
      if (!watched || reported || !complaint.empty()) continue;
      const std::array stripes = {Painter::Stripe{watched->first, bytes_, nothing_colour}};
      if (const std::byte* const changed = checker_.painter().first_change(stripes, watched->device)) {
        complaint = fmt::format("check: a write after release: {}", describe(changed - watched->first));
      }
    }
  });
  if (!complaint.empty()) warn(complaint);
  const std::scoped_lock painting(painting_);
  const Checker::Lock lock = checker_.lock();
  drop_side(Side::Host);
  drop_side(Side::Device);
}

}  // namespace twinmem::detail
