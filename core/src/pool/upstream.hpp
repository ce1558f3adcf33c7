#pragma once

#include <cstddef>
#include <memory>

#include <twinmem/allocator.hpp>

#include "backend/backend.hpp"
#include "pool/heap.hpp"
#include "registry/address_index.hpp"

namespace twinmem::detail {

/// Where pools get their memory: the backend, or a user's allocator. Called with no lock held.
class Upstream {
 public:
  Upstream(Backend& backend, const AddressIndex& index) : backend_(backend), index_(index) {}

  /// Only while it has no memory out.
  std::shared_ptr<Allocator> replace(std::shared_ptr<Allocator> user) {
    return std::exchange(user_, std::move(user));
  }

  /// Whether this thread is in a user's allocator, on behalf of a pool.
  static bool is_asking();

  /// At least `bytes` from a multiple of `alignment`. The slab's memory is null if there is no room.
  Slab take(Space space, std::size_t bytes, std::size_t alignment, int device);
  void give(Space space, const Slab& slab, int device) noexcept;

 private:
  bool from_user(Space space) const { return user_ && space != Space::Unified; }
  Slab take_exactly(Space space, std::size_t bytes, int device);
  void* ask_user(Space space, std::size_t bytes, int device);
  /// False if the memory could not be pinned.
  bool vet(Space space, Slab& slab, int device);

  Backend& backend_;
  const AddressIndex& index_;
  std::shared_ptr<Allocator> user_;
};

}  // namespace twinmem::detail
