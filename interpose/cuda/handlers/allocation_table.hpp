#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cuda/handlers/driver.hpp"
#include "front/interception.hpp"

namespace twinmem::interpose::cuda {

/// Holds the arguments of an allocation call. A cached allocation serves only an equal request, so that the
/// driver reports the size, pitch and flags that the program has asked for.
struct Request {
  Side side;
  std::size_t width;       ///< `width` is the size in bytes, unless the allocation is pitched.
  std::size_t height = 0;  ///< `height` is 0 unless the allocation is pitched.
  unsigned flags = 0;  ///< `flags` holds the flags of pinned memory, or a pitched allocation's element size.

  auto operator<=>(const Request&) const = default;
};

/// Describes one allocation that the driver has made.
struct Allocation {
  Request request;
  std::size_t pitch;
  PointerInfo info;
  std::uint64_t context_id;
  bool may_be_cached;
  /// The table counts allocations and frees, and this is the count at this allocation's latest one.
  std::uint64_t serial = 0;
  std::shared_ptr<detail::interception::RecordedAllocation> recorded = {};

  Address address() const { return info.start; }
};

/// Lists the allocations that the program holds, which are **live**, and those that it has freed but that
/// twinmem has not given to the driver, which are **cached**. The class is thread-safe, and makes no CUDA
/// call.
///
/// The driver zeroes only a new mapping. If it frees an allocation whose mapping has others, the next
/// allocation in that place gets the old data. Such a mapping is **dirty**. It holds no cached allocation, so
/// that it ends when it would without twinmem. Its live allocations need not be listed.
class AllocationTable {
 public:
  /// Replaces any entry at the same address.
  void add_live(Allocation allocation);
  /// Returns nothing unless a live allocation of that side starts at the address.
  std::optional<Allocation> remove_live(Side side, Address address);
  /// Calls `change` with the live allocation that holds the address, if there is one.
  void change_live(Address address, const std::function<void(Allocation&)>& change);

  /// Returns true if the mapping has an allocation that the program has held for long. The driver then frees
  /// and allocates there without changing its mappings, which is faster than zeroing.
  bool has_lasting_allocation(const PointerInfo& mapping) const;
  bool is_dirty(const PointerInfo& mapping) const;
  /// Records that the driver has freed an allocation which was not zero. Removes and returns the cached
  /// allocations of its mapping.
  std::vector<Allocation> make_dirty(const PointerInfo& freed);

  void add_cached(Allocation allocation, bool is_zero);
  /// Removes the most recently cached allocation that is zero and can serve the request.
  std::optional<Allocation> remove_zeroed(const Request& request, std::uint64_t context_id);
  bool has_cached(const Request& request) const;
  /// Returns the buffer id of the cached allocation that holds the address, if there is one.
  std::optional<std::uint64_t> cached_buffer_at(Address address) const;

  /// Returns the cached allocations that are not zero. They stay in the table, and no other call returns
  /// them, until `end_zeroing`.
  std::vector<Allocation> begin_zeroing();
  void end_zeroing(const std::vector<Allocation>& allocations, bool are_zero);

  /// Removes the oldest cached allocations of a side, until at most `bytes` and `count` remain.
  std::vector<Allocation> remove_cached_beyond(Side side, std::size_t bytes, std::size_t count);
  /// Returns the device memory that the driver would get back if all cached allocations were freed.
  std::size_t device_bytes_held_by_cache() const;
  bool has_cached() const noexcept { return any_cached_.load(std::memory_order_relaxed); }

  /// Removes the allocations, live or cached, for which `exists` is false.
  void remove_unless(bool (*exists)(const Allocation&));

 private:
  enum class Contents : std::uint8_t { Old, BeingZeroed, Zero };
  struct Cached : Allocation {
    Contents contents;
  };
  using CachedMap = std::map<Address, Cached>;

  // The caller of these two must hold the lock.
  Allocation remove_cached(CachedMap::iterator cached);
  void make_dirty_locked(const PointerInfo& freed, std::vector<Allocation>& removed);

  mutable std::mutex mutex_;
  std::map<Address, Allocation> live_;
  CachedMap cached_;  // It is short enough to be searched from end to end.
  std::atomic<bool> any_cached_ = false;
  std::map<Address, std::uint64_t> dirty_mappings_;  // It holds the id of the latest one at each address.
  std::uint64_t serial_ = 0;
};

}  // namespace twinmem::interpose::cuda
