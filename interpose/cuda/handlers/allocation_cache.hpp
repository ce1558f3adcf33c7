#pragma once

#include <functional>
#include <string_view>

#include "cuda/handlers/allocation_table.hpp"
#include "cuda/handlers/cache_limits.hpp"
#include "cuda/handlers/contexts.hpp"

namespace twinmem::interpose::cuda {

/// Keeps device and pinned allocations that the program frees, zeroes them, and gives them to later requests.
/// Each is a whole allocation of the driver's, so all that the driver says about it is true. The class is
/// thread-safe.
///
/// Only a free waits for the device, and no work of the cache's is running after a call has returned. Before
/// the cache uses one of its entries, it checks the buffer id, since the allocation may have ended unseen.
class AllocationCache {
 public:
  /// The pitch is that of a pitched allocation.
  struct Memory {
    Address address = 0;
    std::size_t pitch = 0;
  };

  explicit AllocationCache(Contexts& contexts) : contexts_(contexts) {}

  /// Takes a cached allocation, or else calls `original`, which makes the program's call in the driver.
  /// Unless `may_cache`, the allocation is only recorded.
  Result allocate(const Request& request, bool may_cache, Memory& memory,
                  const std::function<Result()>& original);
  /// Waits for the device as the driver's free does, and caches the allocation. Otherwise it calls
  /// `original`.
  Result free(Side side, Address address, Result (*original)(Address));
  /// Calls `original`, which frees in the order of a stream. The allocation is not cached.
  Result free_on_stream(Address address, const std::function<Result(Address)>& original);

  /// Returns the address, unless it is in a cached allocation. It then returns an address that the driver
  /// does not know, as it would not know the freed one.
  Address hide_if_cached(Address address) const;
  /// Makes the free of the allocation that holds the address go to the driver.
  void forbid_caching(Address address);
  void set_label(Address address, std::string_view label);

  /// Returns the device memory that `trim` would free.
  std::size_t device_bytes_held() const { return table_.device_bytes_held_by_cache(); }
  /// Gives all cached allocations to the driver.
  void trim();
  /// Drops the entries of the contexts that the driver has destroyed.
  void forget_destroyed();

 private:
  std::optional<Allocation> take_cached(const Request& request);
  /// Returns the entry for an allocation that the driver has just made, or nothing if it needs none.
  std::optional<Allocation> describe_new(const Request& request, bool may_cache, const Memory& memory);
  /// Updates the table after the driver's free has given `result`, and returns that result.
  Result note_drivers_free(Allocation allocation, Result result);
  /// Returns false if the driver must free the allocation.
  bool try_to_cache(Allocation& allocation);
  /// Zeroes the allocations that earlier frees have cached, and waits for all of the context's work.
  bool wait_and_zero_earlier(Context& context);
  Address allocate_byte_for_wait(const Context& context);
  void enforce_limits();

  Contexts& contexts_;
  AllocationTable table_;
  CacheLimits limits_;
};

}  // namespace twinmem::interpose::cuda
