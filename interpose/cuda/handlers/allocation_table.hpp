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
  bool is_zero = false;  ///< `is_zero` has a meaning only for a cached allocation.
  std::uint64_t serial =
      0;  ///< `serial` gives the entry's age. It rises with each `add_live` and `add_cached`.
  std::shared_ptr<detail::interception::ObservedAllocation> observed = {};

  Address address() const { return info.start; }
  bool may_share_mapping() const { return info.bytes != info.mapping_bytes; }
};

/// Lists the allocations that the program holds, which are **live**, and those that it has freed but that
/// twinmem has not given to the driver, which are **cached**. The class is thread-safe.
///
/// A new mapping of the driver's is zero, and programs rely on that. A mapping is **dirty** once the driver
/// has freed one of several allocations in it, because the next allocation at that address gets the old data.
/// twinmem keeps nothing cached in a dirty mapping, so the driver unmaps it as early as it would without
/// twinmem. The live allocations of a dirty mapping need not be listed.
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
  /// Makes the next `evict` remove the mapping's cached allocations.
  void make_dirty(const PointerInfo& mapping);

  void add_cached(Allocation allocation);
  /// Removes the most recently cached allocation that is zero and was made for an equal request.
  std::optional<Allocation> remove_zeroed(const Request& request, std::uint64_t context_id);
  bool has_cached(const Request& request) const;
  bool has_cached() const noexcept { return any_cached_.load(std::memory_order_relaxed); }
  /// Returns the buffer id of the cached allocation that holds the address, if there is one.
  std::optional<std::uint64_t> cached_buffer_at(Address address) const;

  /// Returns the cached allocations that are not zero. They stay in the table, and no other call returns
  /// them, until `end_zeroing`.
  std::vector<Allocation> begin_zeroing();
  void end_zeroing(const std::vector<Allocation>& allocations, bool are_zero);

  /// Removes a context's cached allocations of one side that lie in dirty mappings. It then removes the
  /// oldest, until at most `bytes` and `count` remain.
  std::vector<Allocation> evict(std::uint64_t context_id, Side side, std::size_t bytes, std::size_t count);
  std::vector<Allocation> evict_all();
  /// Returns the device memory that the driver would get back if a context's cached allocations were freed.
  std::size_t device_bytes_held_by_cache(std::uint64_t context_id) const;

  /// Removes the allocations, live or cached, for which `exists` is false. `exists` runs under the table's
  /// lock.
  void remove_unless(bool (*exists)(const Allocation&));

 private:
  struct Cached : Allocation {
    bool is_being_zeroed = false;
    bool is_in_dirty_mapping = false;
  };
  using CachedMap = std::map<Address, Cached>;

  // The caller of these two must hold the lock.
  bool is_dirty_locked(const PointerInfo& mapping) const;
  Allocation remove_cached(CachedMap::iterator cached);

  mutable std::mutex mutex_;
  std::map<Address, Allocation> live_;
  CachedMap cached_;  // The map is short enough to be searched from end to end.
  std::atomic<bool> any_cached_ = false;
  std::map<Address, std::uint64_t>
      dirty_mappings_;  // It holds the id of the latest dirty mapping at each address.
  std::uint64_t serial_ = 0;
};

}  // namespace twinmem::interpose::cuda
