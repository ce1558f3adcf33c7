#include "pool/upstream.hpp"

#include <fmt/core.h>

#include "base/scope_exit.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

/// This thread is inside the user's allocator of this upstream.
thread_local const Upstream* calling_user = nullptr;

Side side_of(Space space) { return space == Space::Device ? Side::Device : Side::Host; }

}  // namespace

bool Upstream::is_in_users_allocator() { return calling_user != nullptr; }

Slab Upstream::allocate(Space space, std::size_t bytes, std::size_t alignment, int device) {
  // Only 256 bytes are promised, but the driver mostly gives far more.
  if (!comes_from_user(space) || alignment <= Allocator::alignment) {
    const Slab slab = allocate_exactly(space, bytes, device);
    if (address_of(slab.memory) % alignment == 0) return slab;
    deallocate(space, slab);
  }
  Slab slab = allocate_exactly(space, bytes + alignment, device);
  slab.padding = alignment;
  return slab;
}

Slab Upstream::allocate_exactly(Space space, std::size_t bytes, int device) {
  if (!comes_from_user(space)) return {backend_.memory().allocate(space, bytes, device), bytes, device};
  Slab slab = {allocate_from_user(space, bytes, device), bytes, device};
  try {
    if (slab.memory == nullptr || check_and_pin(space, slab)) return slab;
  } catch (...) {
    deallocate(space, slab);
    throw;
  }
  deallocate(space, slab);
  return {nullptr, bytes};
}

void* Upstream::allocate_from_user(Space space, std::size_t bytes, int device) {
  if (calling_user == this)
    throw Error(
        "twinmem: the allocator under a pool takes from that pool; use a PlainAllocator, or the driver");
  const ScopeExit restore([outer = std::exchange(calling_user, this)] { calling_user = outer; });
  void* memory = nullptr;
  try {
    const DeviceScope current(backend_.devices(), device);
    memory = user_->allocate(side_of(space), bytes);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the pool makes room and asks again
  }
  return memory;
}

bool Upstream::check_and_pin(Space space, Slab& slab) {
  const auto refuse = [&](std::string_view reason) {
    throw Error(
        fmt::format("twinmem: the allocator under a pool returned {}, which {}", slab.memory, reason));
  };
  if (index_.find(slab.memory))
    refuse("is in the registry already; take it from a PlainAllocator, or the driver");
  if (!backend_.traits().discrete) return true;
  const MemoryType type = backend_.memory().locate(slab.memory).type;
  if (space == Space::Device && type != MemoryType::Device) refuse("is not device memory");
  if (space != Space::Device && type == MemoryType::Device) refuse("is not host memory");
  if (space != Space::Pinned || type != MemoryType::Pageable) return true;
  slab.pinned_here = backend_.memory().pin(slab.memory, slab.bytes, slab.device) == Pinning::Done;
  return slab.pinned_here;
}

void Upstream::deallocate(Space space, const Slab& slab) noexcept {
  if (slab.memory == nullptr) return;
  if (!comes_from_user(space))
    return backend_.memory().deallocate(space, slab.memory, slab.bytes, slab.device);
  if (slab.pinned_here) backend_.memory().unpin(slab.memory, slab.device);
  or_warn("returning memory to the allocator under a pool", [&] {
    const DeviceScope current(backend_.devices(), slab.device);
    user_->release(side_of(space), slab.memory);
  });
}

}  // namespace twinmem::detail
