#include "pool/tenant.hpp"

#include "base/host_capacity.hpp"
#include "base/host_memory.hpp"

namespace twinmem::detail {

Tenant::Tenant(Streams& streams, AddressIndex& index, const Config& config, Tenant* shared)
    : pools_(position(Space::Device, streams.backend().traits().device_count)),
      streams_(streams),
      index_(index),
      config_(config),
      shared_(shared),
      upstream_(streams.backend(), index) {
  if (shared == nullptr) upstream_.replace(config.upstream);
}

std::size_t Tenant::budget_for(Space space, int device) const {
  std::optional<Budget> budget = budget_;
  if (shared_ == nullptr && space == Space::Pinned) budget = config_.pinned_budget;
  if (shared_ == nullptr && space == Space::Device) budget = config_.device_budget;
  if (!budget) return no_budget;
  const std::size_t bytes = budget->bytes_of(
      space == Space::Device ? streams_.backend().devices().capacity(device) : host_capacity());
  // What fits without margins should fit with them, and each takes whole pages.
  const std::size_t margins = (bytes / 8) + (64 * system_page());
  return config_.check && bytes != 0 && bytes < max_bytes ? bytes + margins : bytes;
}

[[gnu::noinline]] Pool& Tenant::create(Space space, int device) {
  const Pool::Terms terms = {.space = space,
                             .device = device,
                             .budget = budget_for(space, device),
                             .pooled = config_.pool,
                             .parent = shared_ == nullptr ? nullptr : &shared_->pool(space, device),
                             .drain_caches = drain_caches_};
  auto& pool = pools_[position(space, device)] =
      std::make_unique<Pool>(streams_, index_.pages(), upstream_, terms);
  if (favours_parking_) pool->favour_parking();
  return *pool;
}

std::shared_ptr<Allocator> Tenant::open(PoolAllocator& owner, const PoolOptions& options) {
  name_ = options.label;
  budget_ = options.budget;
  for_each([&](Pool& pool) { pool.set_budget(budget_for(pool.space(), pool.device())); });
  owner_ = &owner;
  return upstream_.replace(options.upstream);
}

bool Tenant::spare() const {
  bool spare = owner_ == nullptr && blocks_ == 0;
  for_each([&](const Pool& pool) { spare = spare && pool.reserved_bytes() == 0; });
  return spare;
}

void Tenant::favour_parking() {
  favours_parking_ = true;
  for_each([](Pool& pool) { pool.favour_parking(); });
}

Usage Tenant::usage(MemoryType type) const {
  drain_caches_();
  Usage usage;
  for_each([&](const Pool& pool) {
    if (type_of(pool.space()) == type) pool.add_usage(usage);
  });
  return usage;
}

}  // namespace twinmem::detail
