#include "pool/directory.hpp"

#include <algorithm>
#include <utility>

#include "base/warnings.hpp"

namespace twinmem::detail {

namespace {

/// As `or_warn`, for work under the lock.
template <class Work>
void or_warn_unlocked(Pool::Lock& lock, const Work& work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    const Unlocked unlocked(lock);
    warn("giving memory back", error.what());
  }
}

}  // namespace

PoolDirectory::PoolDirectory(Streams& streams, AddressIndex& index, const Config& config)
    : streams_(streams),
      index_(index),
      config_(config),
      shared_(streams, index, config, nullptr),
      driver_(streams.backend(), index),
      staging_(1 + static_cast<std::size_t>(streams.backend().traits().device_count)) {}

void PoolDirectory::start_favouring_parking() {
  const Lock held = lock();
  favours_parking_ = true;
  shared_.favour_parking();
}

void PoolDirectory::after_release(Tenant& tenant, Lock& lock) noexcept {
  if (!config_.pool)
    or_warn_unlocked(lock, [&] { tenant.for_each([&](Pool& pool) { pool.return_unpooled(lock); }); });
  if (&tenant == &shared_) return;
  if (tenant.owner() == nullptr && tenant.blocks() == 1) wind_up(tenant, lock);
  tenant.remove_block();
}

Tenant& PoolDirectory::open(PoolAllocator& owner, const PoolOptions& options) {
  std::shared_ptr<Allocator> earlier;
  const Lock held = lock();
  auto spare = std::ranges::find_if(named_, [](const auto& tenant) { return tenant->spare(); });
  if (spare == named_.end()) {
    spare = named_.insert(spare, std::make_unique<Tenant>(streams_, index_, config_, &shared_));
  }
  earlier = (*spare)->open(owner, options);
  return **spare;
}

void PoolDirectory::trim(Tenant& tenant) {
  Lock held = lock();
  tenant.for_each([&](Pool& pool) { pool.trim(held); });
}

void PoolDirectory::close(Tenant& tenant) noexcept {
  Lock held = lock();
  tenant.close();
  tenant.add_block();
  after_release(tenant, held);
}

/// The caller still counts as a block, so that the tenant is not opened again meanwhile.
void PoolDirectory::wind_up(Tenant& tenant, Lock& lock) noexcept {
  std::size_t reserved = 0;
  or_warn_unlocked(lock, [&] { tenant.for_each([&](Pool& pool) { pool.trim(lock); }); });
  tenant.for_each([&](const Pool& pool) { reserved += pool.reserved_bytes(); });
  if (reserved != 0) return;
  std::shared_ptr<Allocator> upstream = tenant.drop_upstream();
  const Unlocked unlocked(lock);
  upstream.reset();
}

bool PoolDirectory::valid() const {
  bool valid = true;
  for_each_pool([&](const Pool& pool) { valid = valid && pool.heap().valid(); });
  return valid;
}

bool PoolDirectory::overlaps(const void* first, std::size_t bytes) const {
  bool found = false;
  for_each_pool([&](const Pool& pool) { found = found || pool.heap().overlaps(first, bytes); });
  return found;
}

std::size_t PoolDirectory::reserved_bytes() const {
  std::size_t total = unpooled_bytes_;
  for_each_pool([&](const Pool& pool) { total += pool.reserved_bytes(); });
  return total;
}

std::size_t PoolDirectory::upstream_allocations() const {
  std::size_t total = unpooled_allocations_;
  for_each_pool([&](const Pool& pool) { total += pool.upstream_allocations(); });
  return total;
}

Pool& PoolDirectory::staging(Space space, int device) {
  std::unique_ptr<Pool>& pool =
      staging_.at(space == Space::Device ? 1 + static_cast<std::size_t>(device) : 0);
  if (!pool) pool = std::make_unique<Pool>(streams_, index_.pages(), driver_, Pool::Terms{space, device});
  return *pool;
}

void PoolDirectory::count_unpooled(std::ptrdiff_t bytes) noexcept {
  const Lock held = lock();
  unpooled_bytes_ += static_cast<std::size_t>(bytes);
  if (bytes > 0) ++unpooled_allocations_;
}

void PoolDirectory::retire(StreamId stream) noexcept {
  const Lock held = lock();
  for_each_pool([&](Pool& pool) { pool.retire(stream); });
}

void PoolDirectory::mark_lanes() {
  const Lock held = lock();
  for_each_pool([](Pool& pool) { pool.mark_lanes(); });
}

void PoolDirectory::trim() {
  Lock held = lock();
  for_each_pool([&](Pool& pool) { pool.trim(held); });
}

}  // namespace twinmem::detail
