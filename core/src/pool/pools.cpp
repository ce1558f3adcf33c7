#include "pool/pools.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <twinmem/error.hpp>

#include "base/host_memory.hpp"

namespace twinmem::detail {

Scratch& Scratch::operator=(Scratch&& other) noexcept {
  if (this == &other) return *this;
  release_after({});
  pools_ = other.pools_;
  pool_ = other.pool_;
  piece_ = std::exchange(other.piece_, {});
  return *this;
}

void Scratch::release_after(const StreamRef& last_use) noexcept {
  if (!piece_) return;
  const Pools::Lock lock = pools_->lock();
  pool_->give(std::exchange(piece_, {}), last_use);
}

void Scratch::release_idle() noexcept {
  if (!piece_) return;
  const Pools::Lock lock = pools_->lock();
  pool_->give_idle(std::exchange(piece_, {}));
}

Pools::Pools(Streams& streams, PageMap& pages, const Config& config)
    : streams_(streams),
      pages_(pages),
      config_(config),
      pools_(position(Space::Device, streams.backend().traits().device_count)) {}

[[gnu::noinline]] Pool& Pools::create(Space space, int device) {
  std::size_t budget = no_budget;
  if (space == Space::Pinned) budget = config_.pinned_budget.bytes_of(physical_memory());
  if (space == Space::Device && config_.device_budget) {
    budget = config_.device_budget->bytes_of(streams_.backend().capacity(device));
  }
  auto& pool = pools_[position(space, device)] =
      std::make_unique<Pool>(streams_, pages_, space, device, budget);
  if (favours_parking_) pool->favour_parking();
  return *pool;
}

void Pools::start_favouring_parking() {
  const Lock held = lock();
  favours_parking_ = true;
  for (const auto& pool : pools_) {
    if (pool) pool->favour_parking();
  }
}

[[gnu::noinline]] Pool::Taken Pools::take_under_pressure(Pool& pool, Request request, StreamRef stream,
                                                         int device, Lock& lock) {
  const auto evicted = [&] {
    const Unlocked unlocked(lock);
    return evict_one_ && evict_one_(device);
  };
  if (request.extent_bytes() > pool.budget()) return {};
  while (pool.space() == Space::Device && evicted()) {
    if (const Pool::Taken taken = pool.take(request, stream, device, lock); taken.piece) return taken;
  }
  // Other pools can relieve only a shortage of real memory, not of budget.
  if (request.extent_bytes() > pool.room()) return {};
  for (const auto& other : pools_) {
    if (other) other->trim(lock);
  }
  return pool.take(request, stream, device, lock);
}

bool Pools::overlaps(const void* first, std::size_t bytes) const {
  return std::ranges::any_of(pools_,
                             [&](const auto& pool) { return pool && pool->heap().overlaps(first, bytes); });
}

std::size_t Pools::reserved_bytes() const {
  std::size_t total = unpooled_bytes_;
  for (const auto& pool : pools_) total += pool ? pool->reserved_bytes() : 0;
  return total;
}

std::size_t Pools::upstream_allocations() const {
  std::size_t total = unpooled_allocations_;
  for (const auto& pool : pools_) total += pool ? pool->upstream_allocations() : 0;
  return total;
}

Scratch Pools::scratch(Pool& pool, std::size_t bytes, int device, Lock& lock) {
  const Request request(std::clamp<std::size_t>(bytes, 1, max_bytes), granule_bytes);
  const Piece piece = take(pool, request, {}, device, lock).piece;
  if (!piece) {
    throw OutOfMemory(fmt::format("twinmem: no {} memory for a transfer buffer of {}",
                                  pool.space() == Space::Device ? "device" : "pinned", readable(bytes)));
  }
  return {*this, pool, piece};
}

Scratch Pools::staging(std::size_t bytes, int device) {
  Lock held = lock();
  auto& pool = pools_[staging_position];
  if (!pool) pool = std::make_unique<Pool>(streams_, pages_, Space::Pinned, device, no_budget);
  return scratch(*pool, bytes, device, held);
}

Scratch Pools::device_scratch(std::size_t bytes, int device) {
  Lock held = lock();
  return scratch(pool(Space::Device, device), bytes, device, held);
}

void Pools::count_unpooled(std::ptrdiff_t bytes) noexcept {
  const Lock held = lock();
  unpooled_bytes_ += static_cast<std::size_t>(bytes);
  if (bytes > 0) ++unpooled_allocations_;
}

void Pools::retire(StreamId stream) noexcept {
  const Lock held = lock();
  for (const auto& pool : pools_) {
    if (pool) pool->retire(stream);
  }
}

void Pools::trim() {
  Lock held = lock();
  for (const auto& pool : pools_) {
    if (pool) pool->trim(held);
  }
}

}  // namespace twinmem::detail
