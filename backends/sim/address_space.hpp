#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "backend/memory_api.hpp"
#include "base/locks.hpp"

namespace twinmem::detail {

/// Knows the type of each range of a simulated driver's memory, and how full each device is. It is
/// thread-safe.
class AddressSpace {
 public:
  struct Mapping {
    std::uintptr_t begin;
    std::uintptr_t end;
    Location location;
    bool registered;  ///< `pin` has entered the range, which was allocated elsewhere.
  };

  AddressSpace(int devices, std::size_t capacity)
      : capacity_(capacity), used_(static_cast<std::size_t>(devices)) {}

  /// Returns null if there is no room. The memory starts `offset` bytes past a huge-page boundary.
  void* allocate(Space space, std::size_t bytes, int device, std::size_t offset = 0);
  /// Unmaps the memory, so that work which still uses it faults. Returns false if it was not allocated here.
  bool deallocate(void* memory) noexcept;

  /// Enters memory that was allocated elsewhere.
  Pinning pin(const void* memory, std::size_t bytes, Location location = {MemoryType::Pinned, 0});
  /// Returns false if `pin` has not entered the memory.
  bool unpin(const void* memory) noexcept;

  std::size_t used_bytes(int device) const {
    const std::scoped_lock lock(mutex_);
    return used_.at(static_cast<std::size_t>(device));
  }
  std::optional<Mapping> mapping_of(const void* address) const;
  Location locate(const void* address) const;
  /// Returns true if a range lies inside one mapping or outside all, as a copy's must.
  bool is_uniform(const void* first, std::size_t bytes) const;

 private:
  const Mapping* overlapping(const void* first, std::size_t bytes) const;

  std::size_t capacity_;
  mutable Mutex<LockRank::Leaf> mutex_;
  std::vector<std::size_t> used_;
  std::map<std::uintptr_t, Mapping> mappings_;
};

}  // namespace twinmem::detail
