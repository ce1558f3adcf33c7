#pragma once

#include <functional>
#include <shared_mutex>
#include <string_view>

#include "cuda/handlers/allocation_table.hpp"
#include "cuda/handlers/cache_limits.hpp"
#include "cuda/handlers/contexts.hpp"

namespace twinmem::interpose::cuda {

/// Keeps device and pinned allocations that the program frees, zeroes them, and gives them to later requests.
/// Each is a whole allocation of the driver's, so all that the driver says about it is true. The class is
/// thread-safe.
///
/// Giving a cached allocation back to the driver waits for the device. Only `free` and `trim` do that, and an
/// `allocate` that leaves the device nearly full. Before the cache uses one of its entries, it checks the
/// buffer id, since the allocation may have been freed by a call that twinmem does not see.
class AllocationCache {
 public:
  struct Memory {
    Address address = 0;
    std::size_t pitch = 0;  ///< `pitch` is 0 unless the allocation is pitched.
  };

  explicit AllocationCache(Contexts& contexts) : contexts_(contexts) {}

  /// Takes a cached allocation, or else calls `original`, which makes the program's call in the driver. If
  /// `may_cache` is false, the allocation is only shown in the report.
  Result allocate(const Request& request, bool may_cache, Memory& memory,
                  const std::function<Result()>& original);
  /// Shows a stream-ordered or managed allocation, which the driver has made in `time`, in the report. It
  /// will never be cached.
  void observe(MemoryType type, Address address, std::size_t bytes, detail::Clock::duration time);
  /// Waits for the device as the driver's free does, and caches the allocation. Otherwise it calls
  /// `original`.
  Result free(Side side, Address address, Result (*original)(Address));
  /// Calls `original`, which frees in the order of a stream. The allocation is not cached.
  Result free_on_stream(Address address, const std::function<Result(Address)>& original);

  /// For an address in a cached allocation, returns an unmapped address, so that the driver treats it as
  /// freed. Returns any other address unchanged.
  Address hide_if_cached(Address address) const;
  /// Makes the free of the allocation that holds the address go to the driver.
  void forbid_caching(Address address);
  void set_label(Address address, std::string_view label);
  /// Returns the label of the allocation that holds the address, or no text.
  std::string_view label_at(Address address);

  /// Returns the device memory that `trim` would free in the current context.
  std::size_t device_bytes_held();
  /// Gives all cached allocations to the driver.
  void trim();
  /// Drops the entries of the contexts that the driver has destroyed.
  void forget_destroyed();

 private:
  std::optional<Allocation> take_cached(const Request& request);
  /// Returns the entry for an allocation that the driver has just made, or nothing if it needs none.
  std::optional<Allocation> make_entry(const Request& request, bool may_cache, const Memory& memory);
  /// Frees an allocation that has left the table.
  Result cache_or_free(Allocation allocation, Result (*original)(Address));
  void measure_link();
  void evict_if_device_is_nearly_full();
  /// Updates the table after the driver's free has given `result`, and returns that result.
  Result update_after_driver_free(Allocation allocation, Result result);

  // The context must be current for these functions.

  /// Returns false if the driver must free the allocation.
  bool try_to_cache(Allocation& allocation, Context& context);
  /// Queues the zeroing of the cached allocations that are not zero, and waits for all of the context's work.
  bool zero_cached_and_wait(Context& context);
  Address allocate_byte_for_wait(const Context& context);
  void enforce_limits(Context& context);

  Contexts& contexts_;
  AllocationTable table_;
  CacheLimits limits_;
  /// A thread shares this lock while it zeroes or evicts cached allocations. `trim` takes it alone, and so
  /// frees those too before the driver is asked again.
  std::shared_mutex using_cached_;
};

}  // namespace twinmem::interpose::cuda
