#include "pool/upstream.hpp"

#include <fmt/core.h>

#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

/// Whose allocator this thread is in.
thread_local const Upstream* asking = nullptr;

Side side_of(Space space) { return space == Space::Device ? Side::Device : Side::Host; }

}  // namespace

bool Upstream::is_asking() { return asking != nullptr; }

Slab Upstream::take(Space space, std::size_t bytes, std::size_t alignment, int device) {
  // Only 256 bytes are promised, but the driver mostly gives far more.
  if (!from_user(space) || alignment <= Allocator::alignment) {
    const Slab slab = take_exactly(space, bytes, device);
    if (address_of(slab.memory) % alignment == 0) return slab;
    give(space, slab, device);
  }
  Slab slab = take_exactly(space, bytes + alignment, device);
  slab.padding = alignment;
  return slab;
}

Slab Upstream::take_exactly(Space space, std::size_t bytes, int device) {
  if (!from_user(space)) return {backend_.memory().allocate(space, bytes, device), bytes};
  Slab slab = {ask_user(space, bytes, device), bytes};
  try {
    if (slab.memory == nullptr || vet(space, slab, device)) return slab;
  } catch (...) {
    give(space, slab, device);
    throw;
  }
  give(space, slab, device);
  return {nullptr, bytes};
}

void* Upstream::ask_user(Space space, std::size_t bytes, int device) {
  if (asking == this)
    throw Error(
        "twinmem: the allocator under a pool takes from that pool; use a PlainAllocator, or the driver");
  const auto restore = [](const Upstream** outer) { asking = *outer; };
  const Upstream* outer = std::exchange(asking, this);
  const std::unique_ptr<const Upstream*, decltype(restore)> scope(&outer, restore);
  void* memory = nullptr;
  try {
    const DeviceScope current(backend_.devices(), device);
    memory = user_->allocate(side_of(space), bytes);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the pool makes room and asks again
  }
  return memory;
}

bool Upstream::vet(Space space, Slab& slab, int device) {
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
  slab.pinned_here = backend_.memory().pin(slab.memory, slab.bytes, device) == Pinning::Done;
  return slab.pinned_here;
}

void Upstream::give(Space space, const Slab& slab, int device) noexcept {
  if (slab.memory == nullptr) return;
  if (!from_user(space)) return backend_.memory().deallocate(space, slab.memory, slab.bytes, device);
  if (slab.pinned_here) backend_.memory().unpin(slab.memory, device);
  or_warn("returning memory to the allocator under a pool", [&] {
    const DeviceScope current(backend_.devices(), device);
    user_->release(side_of(space), slab.memory);
  });
}

}  // namespace twinmem::detail
