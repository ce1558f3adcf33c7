#pragma once

#include <mutex>

#include <twinmem/error.hpp>

#include "tracking/mirrors.hpp"

namespace twinmem::detail {

/// A block whose lock is held, so that it stays live and keeps its mirror.
class Mirrors::Held {
 public:
  explicit Held(const BlockView& seen) : lock_(seen.record->lock), block(seen) { look_again(); }
  /// Whatever block the record has by now. `block` is empty if it has none.
  explicit Held(Record& record) noexcept : lock_(record.lock), block(record.view()) {}
  Held(const BlockView& locked, std::adopt_lock_t /*tag*/)
      : lock_(locked.record->lock, std::adopt_lock), block(locked) {}

  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    if (BlockGuard* const watching = guard(); watching != nullptr && hazards() != nullptr) [[unlikely]] {
      watching->follow(tracker()->validity);
    }
  }

  /// For long waits, which must not hold up threads that work on other parts of the block.
  template <class Wait>
  void without_lock(const Wait& wait) {
    {
      const Unlocked unlocked(lock_);
      wait();
    }
    look_again();
  }

  Record& record() const { return *block.record; }
  Range whole() const { return {0, block.bytes}; }
  Route route(Side to) const { return {to, block.placement.host_memory, block.placement.device_id}; }
  std::byte* address(Side side) const { return side == Side::Host ? block.host : block.device; }
  Copy copy(Side to, const Range& range) const {
    return {address(to) + range.begin, address(other(to)) + range.begin, range.size()};
  }
  /// Both sides of a block with one address are the same memory.
  Use use(Side side, const Range& range, bool writes) const {
    return {block.one_address() ? Side::Device : side, range, writes};
  }

  Tracker* tracker() const {
    return static_cast<Tracker*>(record().state.get());
  }  // NOLINT(*-static-cast-downcast)
  Hazards* hazards() const {
    Tracker* const state = tracker();
    return state != nullptr && state->hazards ? &*state->hazards : nullptr;
  }

  /// Whether twinmem's own work on the range is a tracked access.
  bool tracks(const Range& range) const {
    if (hazards() == nullptr) return false;
    const auto& objects = tracker()->untracked_objects;
    const auto next = objects.upper_bound(range.begin);
    return next == objects.end() || next->second >= range.end;
  }

  /// Null outside check mode, and once the block has gone.
  BlockGuard* guard() const {
    if (!block) return nullptr;
    const BlockObserver* const observer = record().observer.load(std::memory_order_acquire);
    return observer == nullptr || record().version.load() != block.version ? nullptr : observer->guard();
  }
  /// Null unless diagnostics are on.
  std::unique_ptr<BlockObserver::Copying> announce(const Transfer& transfer, const StreamRef& stream) const {
    BlockObserver* const observer = record().observer.load(std::memory_order_acquire);
    return observer == nullptr ? nullptr : observer->copying(block, transfer, stream);
  }

  /// After a failure, part of a transfer may be running on any stream.
  void lose_track_of_work() const noexcept {
    record().note_work_on(any_stream);
    if (hazards() != nullptr) hazards()->note_unknown(any_stream);
  }

  /// Tells the eviction list of a use.
  void note_use() const noexcept {
    Tracker* const state = tracker();
    if (state != nullptr && state->eviction_entry && state->hazards)
      state->eviction_entry->touch(state->hazards->any_open() || state->holds != 0);
  }

 private:
  void look_again() {
    if (record().version.load(std::memory_order_acquire) != block.version) {
      throw InvalidPointer("twinmem: a block was released by one thread while another was using it");
    }
    block.device = record().device.load(std::memory_order_acquire);
  }

  CriticalSection section_;
  std::unique_lock<SpinLock<LockRank::Record>> lock_;

 public:
  BlockView block;  // NOLINT(*-non-private-member-variables-in-classes)
};

/// Submits a copy with diagnostics looking on.
template <class Submit>
void Mirrors::announced(Held& held, const Transfer& transfer, const StreamRef& stream, const Submit& submit) {
  const auto copying = held.announce(transfer, stream);
  submit();
  if (copying) copying->submitted();
}

}  // namespace twinmem::detail
