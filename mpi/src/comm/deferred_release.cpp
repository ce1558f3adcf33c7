#include "comm/deferred_release.hpp"

#include <mutex>

#include "comm/never_destroyed.hpp"

namespace twinmem::mpi::detail {
namespace {

struct DeferredList {
  std::mutex mutex;
  std::list<std::shared_ptr<DeferredRelease>> objects;
};

}  // namespace

void release_later(std::shared_ptr<DeferredRelease> object) noexcept {
  auto& deferred = never_destroyed<DeferredList>();
  const std::scoped_lock lock(deferred.mutex);
  auto& node = object->node_;
  if (node.empty()) return;
  node.front() = std::move(object);
  deferred.objects.splice(deferred.objects.begin(), node);
}

bool release_deferred(const ReleaseLimits& limits, std::size_t most_in_use) noexcept {
  auto& deferred = never_destroyed<DeferredList>();
  std::list<std::shared_ptr<DeferredRelease>> in_use;
  std::unique_lock lock(deferred.mutex);
  while (!deferred.objects.empty() && in_use.size() < most_in_use) {
    in_use.splice(in_use.end(), deferred.objects, deferred.objects.begin());
    lock.unlock();  // An object may defer others while it is released.
    if (in_use.back()->try_release(limits)) in_use.pop_back();
    lock.lock();
  }
  deferred.objects.splice(deferred.objects.end(), in_use);
  return deferred.objects.empty();
}

void free_deferred_requests() noexcept {
  auto& deferred = never_destroyed<DeferredList>();
  const std::scoped_lock lock(deferred.mutex);
  for (const auto& object : deferred.objects) object->free_requests();
}

}  // namespace twinmem::mpi::detail
