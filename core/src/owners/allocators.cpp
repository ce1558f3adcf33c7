// Implements the allocator objects, and the `std::pmr` memory resource.
#include <fmt/core.h>

#include <cstdlib>

#include <twinmem/adaptors.hpp>
#include <twinmem/allocator.hpp>

#include "base/out_of_memory.hpp"
#include "base/process.hpp"
#include "base/warnings.hpp"
#include "front/runtime.hpp"

namespace twinmem {
namespace {

void* allocate_side(Side side, std::size_t bytes, std::string_view label, PoolAllocator* pool) {
  const bool host = side == Side::Host;
  const AllocOptions options = {.kind = host ? AllocKind::HostPinned : AllocKind::Device,
                                .label = label,
                                .mirror = host ? Mirror::Lazy : Mirror::Eager,
                                .pool = pool};
  return detail::runtime().blocks.allocate(bytes, 1, options, {});
}

bool is_device_memory(Side side) {
  return side == Side::Device && detail::runtime().backend->traits().discrete;
}

}  // namespace

Allocator::~Allocator() = default;

void* PlainAllocator::allocate(Side side, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  if (bytes <= detail::max_bytes && is_device_memory(side)) {
    detail::Runtime& runtime = detail::runtime();
    const int device = runtime.streams.current_device();
    runtime.streams.note_used(device);
    const auto attempt = [&] {
      memory = runtime.backend->memory().allocate(detail::Space::Device, bytes, device);
      return memory != nullptr;
    };
    // If a pool is the caller, it makes room itself, and may then ask for less.
    if (!attempt() && !detail::Upstream::is_in_users_allocator())
      runtime.reclaimer.make_room(device, bytes, attempt);
    if (memory != nullptr) runtime.backend->memory().poison(memory, bytes, nullptr);
  } else if (bytes <= detail::max_bytes) {
    memory = std::aligned_alloc(alignment, detail::round_up(bytes, alignment));
  }
  if (memory != nullptr) return memory;
  std::string message = fmt::format("twinmem: PlainAllocator: there is no room for {} on the {}",
                                    detail::format_bytes(bytes), side == Side::Host ? "host" : "device");
  if (detail::Upstream::is_in_users_allocator())
    throw OutOfMemory(std::move(message));  // The pool may yet succeed.
  const detail::CallSiteScope call_site(detail::runtime().diagnostics, {});
  detail::throw_out_of_memory({is_device_memory(side) ? MemoryType::Device : MemoryType::Pageable, bytes},
                              std::move(message));
}

void PlainAllocator::release(Side side, void* ptr) noexcept {
  if (ptr == nullptr || detail::unusable_after_fork()) return;
  detail::or_warn("PlainAllocator::release", [&] {
    detail::Runtime& runtime = detail::runtime();
    const detail::Location location = runtime.backend->memory().locate(ptr);
    if (runtime.registry.find(ptr) || is_device_memory(side) != (location.type == MemoryType::Device)) {
      throw InvalidPointer(
          fmt::format("{} is not its {} memory", ptr, side == Side::Host ? "host" : "device"));
    }
    if (runtime.streams.any_device_used()) runtime.streams.wait_all();
    if (location.type == MemoryType::Device) {
      runtime.backend->memory().deallocate(detail::Space::Device, ptr, 0, location.device);
    } else {
      std::free(ptr);
    }
  });
}

void* PinnedAllocator::allocate(Side side, std::size_t bytes) {
  return allocate_side(side, bytes, {}, nullptr);
}

void PinnedAllocator::release(Side /*side*/, void* ptr) noexcept {
  if (ptr != nullptr) MemoryManager::instance().release(ptr);
}

PoolAllocator::PoolAllocator(const PoolOptions& options)
    : pools_(&detail::runtime().pools.open(*this, options)) {}

PoolAllocator::~PoolAllocator() {
  if (detail::unusable_after_fork()) return;
  detail::Runtime& runtime = *detail::running();
  detail::or_warn("the end of a PoolAllocator", [&] {
    const std::string live = runtime.blocks.queries().list(
        [&](const detail::BlockView& block) { return block.record->pools == pools_; });
    if (!live.empty())
      detail::warn(fmt::format("pool '{}' ended with blocks not released: {}", label(), live));
  });
  runtime.blocks.flush_released();
  runtime.pools.close(*pools_);
}

void* PoolAllocator::allocate(Side side, std::size_t bytes) {
  return allocate_side(side, bytes, label(), this);
}

void PoolAllocator::release(Side /*side*/, void* ptr) noexcept { MemoryManager::instance().release(ptr); }

const std::string& PoolAllocator::label() const { return pools_->name(); }

PoolUsage PoolAllocator::usage(MemoryType type) const {
  const auto lock = detail::runtime().pools.lock();
  return pools_->usage(type).counts;
}

void PoolAllocator::trim() {
  detail::runtime().blocks.flush_released();
  detail::runtime().pools.trim(*pools_);
}

MemoryResource::MemoryResource(const AllocOptions& options, CallSite site)
    : label_(options.label), options_(options), site_(site) {
  options_.stream = {};
  if (options.kind == AllocKind::Device) {
    throw Error(fmt::format(
        "twinmem: a standard container '{}' is used on the host, so its kind cannot be Device", label_));
  }
}

void* MemoryResource::do_allocate(std::size_t bytes, std::size_t alignment) {
  AllocOptions options = options_;
  options.label = label_;
  return detail::runtime().allocate(std::max<std::size_t>(bytes, 1), alignment, options, site_);
}

void MemoryResource::do_deallocate(void* ptr, std::size_t /*bytes*/, std::size_t /*alignment*/) {
  MemoryManager::instance().release(ptr);
}

}  // namespace twinmem
