#include "cuda/handlers/cache_limits.hpp"

#include <algorithm>

#include "base/host_capacity.hpp"

namespace twinmem::interpose::cuda {
namespace {

/// All requests of up to 1 MiB count as one. The driver serves any of them quickly while a cached allocation
/// keeps their mapping alive, so caching pays even if their sizes never repeat.
Request size_class_of(const Request& request) {
  return request.height == 0 && request.width <= detail::mib ? Request{request.side, 0} : request;
}

}  // namespace

void CacheLimits::note_free(const Request& request) {
  constexpr std::size_t max_requests = 4096;
  const std::scoped_lock lock(mutex_);
  if (freed_.size() == max_requests) freed_.clear();
  freed_.insert(size_class_of(request));
}

bool CacheLimits::has_been_freed(const Request& request) const {
  const std::scoped_lock lock(mutex_);
  return freed_.contains(size_class_of(request));
}

void CacheLimits::measure_device_unless_recent() {
  if (Clock::now() >= next_measurement_.load()) measure_device();
}

void CacheLimits::measure_device() {
  next_measurement_ = Clock::now() + std::chrono::milliseconds(10);
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  if (driver().memory_info(&free_bytes, &total_bytes) != Result::Success) return;
  device_bytes_ = total_bytes;
  device_is_nearly_full_ = free_bytes < total_bytes / 16;
}

std::size_t CacheLimits::max_bytes(Side side) const {
  if (device_is_nearly_full_) return 0;
  const Config& settings = detail::interception::settings();
  const std::size_t total = side == Side::Device ? device_bytes_.load() : detail::host_capacity();
  const Budget budget =
      side == Side::Device ? settings.device_budget.value_or(total) : settings.pinned_budget;
  return std::min(total / 64, budget.bytes_of(total));
}

}  // namespace twinmem::interpose::cuda
