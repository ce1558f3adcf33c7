#include "pool/pool_set.hpp"

#include "base/host_capacity.hpp"
#include "base/host_memory.hpp"
#include "pool/pass_through_allocator.hpp"

namespace twinmem::detail {

PoolSet::PoolSet(Streams& streams, AddressIndex& index, const Config& config, PoolSet* shared)
    : allocators_(position(Space::Device, streams.backend().traits().device_count)),
      streams_(streams),
      index_(index),
      config_(config),
      shared_(shared),
      upstream_(streams.backend(), index) {
  if (shared == nullptr) upstream_.replace(config.upstream);
}

std::size_t PoolSet::budget_for(Space space, int device) const {
  std::optional<Budget> budget = budget_;
  if (shared_ == nullptr && space == Space::Pinned) budget = config_.pinned_budget;
  if (shared_ == nullptr && space == Space::Device) budget = config_.device_budget;
  if (!budget) return no_budget;
  const std::size_t bytes = budget->bytes_of(
      space == Space::Device ? streams_.backend().devices().capacity(device) : host_capacity());
  // What fits without check mode's margins should fit with them, and each margin takes whole pages.
  const std::size_t margins = (bytes / 8) + (64 * system_page());
  return config_.check && bytes != 0 && bytes < max_bytes ? bytes + margins : bytes;
}

[[gnu::noinline]] BudgetedAllocator& PoolSet::create(Space space, int device) {
  const BudgetedAllocator::Options options = {
      .space = space,
      .device = device,
      .budget = budget_for(space, device),
      .parent = shared_ == nullptr ? nullptr : &shared_->allocator(space, device)};
  std::unique_ptr<BudgetedAllocator>& allocator = allocators_[position(space, device)];
  if (config_.pool) {
    allocator = std::make_unique<Pool>(streams_, upstream_, options, index_.pages(), drain_caches_);
  } else {
    allocator = std::make_unique<PassThroughAllocator>(streams_, upstream_, options);
  }
  if (expects_releases_with_no_stream_) expect_releases_with_no_stream();
  return *allocator;
}

std::shared_ptr<Allocator> PoolSet::open(PoolAllocator& owner, const PoolOptions& options) {
  name_ = options.label;
  budget_ = options.budget;
  for_each([&](BudgetedAllocator& allocator) {
    allocator.set_budget(budget_for(allocator.space(), allocator.device()));
  });
  owner_ = &owner;
  return upstream_.replace(options.upstream);
}

bool PoolSet::can_be_reused() const { return owner_ == nullptr && blocks_ == 0 && reserved_bytes() == 0; }

void PoolSet::expect_releases_with_no_stream() {
  expects_releases_with_no_stream_ = true;
  for_each([](BudgetedAllocator& allocator) {
    if (Pool* const pool = allocator.as_pool()) pool->spare_room().expect_releases_with_no_stream();
  });
}

std::size_t PoolSet::reserved_bytes() const {
  std::size_t bytes = 0;
  for_each([&](const BudgetedAllocator& allocator) { bytes += allocator.reserved_bytes(); });
  return bytes;
}

Usage PoolSet::usage(MemoryType type) const {
  drain_caches_();
  Usage usage;
  for_each([&](const BudgetedAllocator& allocator) {
    if (type_of(allocator.space()) == type) allocator.add_usage(usage);
  });
  return usage;
}

}  // namespace twinmem::detail
