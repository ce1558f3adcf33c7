#pragma once

#include <cstddef>
#include <memory>

#include <twinmem/allocator.hpp>

#include "backend/backend.hpp"
#include "pool/heap.hpp"
#include "registry/address_index.hpp"

namespace twinmem::detail {

/// Supplies slabs from the backend, or from a user's allocator. Its callers hold no lock.
class Upstream {
 public:
  Upstream(Backend& backend, const AddressIndex& index) : backend_(backend), index_(index) {}

  /// Sets the user's allocator, and returns the earlier one. No slab may be outstanding.
  std::shared_ptr<Allocator> replace(std::shared_ptr<Allocator> user) {
    return std::exchange(user_, std::move(user));
  }

  /// Returns true if this thread is inside a user's allocator, on behalf of a pool.
  static bool is_in_users_allocator();

  /// Returns a slab that has `bytes` from a multiple of `alignment` on. Its memory is null if there is no
  /// room.
  Slab allocate(Space space, std::size_t bytes, std::size_t alignment, int device);
  void deallocate(Space space, const Slab& slab) noexcept;

 private:
  bool comes_from_user(Space space) const { return user_ && space != Space::Unified; }
  Slab allocate_exactly(Space space, std::size_t bytes, int device);
  void* allocate_from_user(Space space, std::size_t bytes, int device);
  /// Throws `Error` if the user's memory is of the wrong kind, and pins it if need be. Returns false if it
  /// could not be pinned.
  bool check_and_pin(Space space, Slab& slab);

  Backend& backend_;
  const AddressIndex& index_;
  std::shared_ptr<Allocator> user_;
};

}  // namespace twinmem::detail
