#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "comm/never_destroyed.hpp"
#include "mpi/handlers/staged_call.hpp"

namespace twinmem::interpose {

/// Holds a staged call that has returned, and that a later call will complete or start.
struct PendingCall {
  std::unique_ptr<StagedCall> staged;
  /// The call has started, and what it has received has not been unpacked.
  bool is_active = false;
  /// A call that is running has claimed this one. Only `PendingCalls` uses this member.
  bool is_claimed = false;
};

/// Keeps pending calls by the handle of their request or file. The class is thread-safe.
///
/// A call claims its entries before MPI runs, which hides them from every other call. MPI may give the handle
/// of a completed request to another thread straight away, and a profiler's nested PMPI_ call must not find
/// the entries again.
///
/// MPI may return the same handle for every send that is already complete. The entries of such sends only
/// hold memory, so it does not matter which wait claims which.
template <class Handle>
class PendingCalls {
 public:
  using Map = std::multimap<Handle, PendingCall>;
  using Entry = Map::node_type;

  struct Claim {
    std::size_t index;  ///< This is the place of the handle in the call's array.
    Map::iterator entry;

    PendingCall& call() const { return entry->second; }
  };

  /// Allocates an entry before MPI is called, so that adding it afterwards cannot fail.
  static Entry make_entry(std::unique_ptr<StagedCall> staged) {
    Map one;
    return one.extract(one.emplace(Handle(), PendingCall{std::move(staged)}));
  }

  bool empty() const noexcept { return size_.load(std::memory_order_acquire) == 0; }

  void add(Handle handle, Entry entry) noexcept {
    entry.key() = handle;
    const std::scoped_lock lock(mutex_);
    calls_.insert(std::move(entry));
    size_.store(calls_.size(), std::memory_order_release);
  }

  /// Removes an entry. The result is empty if the handle has no staged call.
  Entry take(Handle handle) noexcept {
    const std::scoped_lock lock(mutex_);
    const auto found = find_unclaimed(handle);
    if (found == calls_.end()) return {};
    size_.store(calls_.size() - 1, std::memory_order_release);
    return calls_.extract(found);
  }

  /// Claims the entries of those handles that have one, and adds them to `claims`.
  void claim(std::span<const Handle> handles, Handle null, std::vector<Claim>& claims) {
    const std::scoped_lock lock(mutex_);
    for (std::size_t i = 0; i < handles.size(); ++i) {
      const auto found = handles[i] == null ? calls_.end() : find_unclaimed(handles[i]);
      if (found == calls_.end()) continue;
      claims.reserve(handles.size());
      claims.push_back({i, found});
      found->second.is_claimed = true;
    }
  }

  /// Ends the claims, and removes the entries whose handles MPI has set to `null`.
  void release(std::span<const Handle> handles, Handle null, std::span<const Claim> claims) noexcept {
    Map removed;  // Destroying an entry may call MPI, so that comes after the lock has been released.
    const std::scoped_lock lock(mutex_);
    for (const Claim& claim : claims) {
      claim.call().is_claimed = false;
      if (handles[claim.index] == null) removed.insert(calls_.extract(claim.entry));
    }
    size_.store(calls_.size(), std::memory_order_release);
  }

  /// Calls `visit` with the handle and the call of each entry that is not claimed. `visit` must not use this
  /// object.
  template <class Visit>
  void for_each(const Visit& visit) {
    const std::scoped_lock lock(mutex_);
    for (auto& [handle, call] : calls_) {
      if (!call.is_claimed) visit(handle, call);
    }
  }

 private:
  Map::iterator find_unclaimed(Handle handle) {
    auto entry = calls_.lower_bound(handle);
    while (entry != calls_.end() && entry->first == handle && entry->second.is_claimed) ++entry;
    return entry != calls_.end() && entry->first == handle ? entry : calls_.end();
  }

  std::mutex mutex_;
  Map calls_;
  std::atomic<std::size_t> size_ = 0;
};

using PendingRequests = PendingCalls<MPI_Request>;

inline PendingRequests& pending_requests() noexcept {
  return mpi::detail::never_destroyed<PendingRequests>();
}

}  // namespace twinmem::interpose
