#include "pool/pools.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <twinmem/error.hpp>

#include "base/process.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {

namespace {

/// As `or_warn`, for work under the lock.
template <class Work>
void or_warn_unlocked(Pools::Lock& lock, const Work& work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    const Unlocked unlocked(lock);
    warn("giving memory back", error.what());
  }
}

}  // namespace

Scratch& Scratch::operator=(Scratch&& other) noexcept {
  if (this == &other) return *this;
  release_after({});
  pools_ = other.pools_;
  pool_ = other.pool_;
  piece_ = std::exchange(other.piece_, {});
  return *this;
}

void Scratch::release_after(const StreamRef& last_use) noexcept {
  if (!piece_ || lost_in_fork()) return;
  const Pools::Lock lock = pools_->lock();
  pool_->give(std::exchange(piece_, {}), last_use);
}

void Scratch::release_idle() noexcept {
  if (!piece_ || lost_in_fork()) return;
  const Pools::Lock lock = pools_->lock();
  pool_->give_idle(std::exchange(piece_, {}));
}

Pools::Pools(Streams& streams, AddressIndex& index, const Config& config)
    : streams_(streams),
      index_(index),
      config_(config),
      shared_(streams, index, config, nullptr),
      driver_(streams.backend(), index) {}

bool Pools::relieve(Lock& lock) {
  if (!relieve_) return false;
  const Unlocked unlocked(lock);
  return relieve_();
}

void Pools::start_favouring_parking() {
  const Lock held = lock();
  favours_parking_ = true;
  shared_.favour_parking();
}

[[gnu::noinline]] Pool::Taken Pools::take_under_pressure(Pool& pool, Request request, StreamRef stream,
                                                         int device, Lock& lock) {
  if (!pool.within_budget(request)) return {};
  const auto evicted = [&] {
    const Unlocked unlocked(lock);
    return evict_one_ && evict_one_(device);
  };
  // Nobody else can relieve a named pool of its own budget.
  const auto others_can_help = [&] {
    return pool.parent() == nullptr || pool.cost_of(request) <= pool.own_room();
  };
  const auto trim_and_take = [&] {
    for_each_pool([&](Pool& other) { other.trim(lock); });
    return pool.take(request, stream, device, lock);
  };
  Pool::Taken taken;
  // Other threads may take what comes back, and release it into the same hold.
  for (int round = 0; relieve_ && round < 1000 && !taken.piece; ++round) {
    const bool relieved = relieve(lock);
    taken = pool.take(request, stream, device, lock);
    if (!relieved) break;
  }
  if (!taken.piece && !named_.empty() && others_can_help()) taken = trim_and_take();
  while (!taken.piece && pool.space() == Space::Device && others_can_help() && evicted()) {
    taken = named_.empty() ? pool.take(request, stream, device, lock) : trim_and_take();
  }
  // Pools of other memory can relieve only a real shortage, not one of budget.
  return taken.piece || pool.cost_of(request) > pool.room() ? taken : trim_and_take();
}

bool Pools::charge_pinned(std::size_t bytes, int device, Lock& lock) {
  Pool& shared = shared_.pool(Space::Pinned, device);
  if (bytes > shared.room()) {
    relieve(lock);
    for_each_pool([&](Pool& pool) {
      if (&pool == &shared || pool.parent() == &shared) pool.trim(lock);
    });
  }
  return shared.charge(bytes);
}

void Pools::after_release(PoolSet& set, Lock& lock) noexcept {
  if (!config_.pool)
    or_warn_unlocked(lock, [&] { set.for_each([&](Pool& pool) { pool.return_unpooled(lock); }); });
  if (&set == &shared_) return;
  if (set.owner() == nullptr && set.blocks() == 1) wind_up(set, lock);
  set.remove_block();
}

PoolSet& Pools::open(PoolAllocator& owner, const PoolOptions& options) {
  std::shared_ptr<Allocator> earlier;
  const Lock held = lock();
  auto spare = std::ranges::find_if(named_, [](const auto& set) { return set->spare(); });
  if (spare == named_.end()) {
    spare = named_.insert(spare, std::make_unique<PoolSet>(streams_, index_, config_, &shared_));
  }
  earlier = (*spare)->open(owner, options);
  return **spare;
}

void Pools::trim(PoolSet& set) {
  Lock held = lock();
  set.for_each([&](Pool& pool) { pool.trim(held); });
}

void Pools::close(PoolSet& set) noexcept {
  Lock held = lock();
  set.close();
  set.add_block();
  after_release(set, held);
}

/// The caller still counts as a block, so that the set is not opened again meanwhile.
void Pools::wind_up(PoolSet& set, Lock& lock) noexcept {
  std::size_t reserved = 0;
  or_warn_unlocked(lock, [&] { set.for_each([&](Pool& pool) { pool.trim(lock); }); });
  set.for_each([&](const Pool& pool) { reserved += pool.reserved_bytes(); });
  if (reserved != 0) return;
  std::shared_ptr<Allocator> upstream = set.drop_upstream();
  const Unlocked unlocked(lock);
  upstream.reset();
}

bool Pools::valid() const {
  bool valid = true;
  for_each_pool([&](const Pool& pool) { valid = valid && pool.heap().valid(); });
  return valid;
}

bool Pools::overlaps(const void* first, std::size_t bytes) const {
  bool found = false;
  for_each_pool([&](const Pool& pool) { found = found || pool.heap().overlaps(first, bytes); });
  return found;
}

std::size_t Pools::reserved_bytes() const {
  std::size_t total = unpooled_bytes_;
  for_each_pool([&](const Pool& pool) { total += pool.reserved_bytes(); });
  return total;
}

std::size_t Pools::upstream_allocations() const {
  std::size_t total = unpooled_allocations_;
  for_each_pool([&](const Pool& pool) { total += pool.upstream_allocations(); });
  return total;
}

Scratch Pools::scratch(Pool& pool, std::size_t bytes, int device, Lock& lock) {
  const Request request(std::clamp<std::size_t>(bytes, 1, max_bytes), granule_bytes);
  // Check mode needs staging memory to relieve the pools, so that must not ask it to.
  const Piece piece = (&pool == staging_.get() && relieve_ ? pool.take(request, {}, device, lock)
                                                           : take(pool, request, {}, device, lock))
                          .piece;
  if (!piece) {
    throw OutOfMemory(fmt::format("twinmem: no {} memory for a transfer buffer of {}",
                                  pool.space() == Space::Device ? "device" : "pinned", readable(bytes)));
  }
  return {*this, pool, piece};
}

Scratch Pools::staging(std::size_t bytes, int device) {
  Lock held = lock();
  if (!staging_)
    staging_ = std::make_unique<Pool>(streams_, index_.pages(), driver_, Pool::Terms{Space::Pinned, device});
  return scratch(*staging_, bytes, device, held);
}

Scratch Pools::device_scratch(std::size_t bytes, int device) {
  Lock held = lock();
  return scratch(shared_.pool(Space::Device, device), bytes, device, held);
}

void Pools::count_unpooled(std::ptrdiff_t bytes) noexcept {
  const Lock held = lock();
  unpooled_bytes_ += static_cast<std::size_t>(bytes);
  if (bytes > 0) ++unpooled_allocations_;
}

void Pools::retire(StreamId stream) noexcept {
  const Lock held = lock();
  for_each_pool([&](Pool& pool) { pool.retire(stream); });
}

void Pools::trim() {
  Lock held = lock();
  for_each_pool([&](Pool& pool) { pool.trim(held); });
}

}  // namespace twinmem::detail
