#include "pool/pool.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/address_sanitizer.hpp"

namespace twinmem::detail {
namespace {

thread_local bool grows_before_waiting = false;

/// Returns the released bytes for which the host should wait, rather than add a slab. Waiting stalls the
/// caller and growing holds memory. A time loop should settle on a fixed footprint, so the host waits once
/// that would give room for two such requests.
std::size_t bytes_worth_a_wait(const Request& request) {
  return std::max(request.extent_bytes(), std::min(2 * request.extent_bytes(), 64 * mib));
}

}  // namespace

Pool::GrowBeforeWaiting::GrowBeforeWaiting() noexcept : before_(std::exchange(grows_before_waiting, true)) {}

Pool::GrowBeforeWaiting::~GrowBeforeWaiting() { grows_before_waiting = before_; }

Pool::Pool(Streams& streams, Upstream& upstream, const Options& options, PageMap& pages,
           std::function<void()> drain_caches)
    : BudgetedAllocator(streams, upstream, options),
      drain_caches_(std::move(drain_caches)),
      asynchronous_(streams.backend().traits().discrete),
      heap_(pages, address_sanitizer_present() && (space() == Space::Pageable || space() == Space::Pinned)),
      free_lists_(streams, heap_, asynchronous_ && space() == Space::Device) {}

Pool::~Pool() {
  for (const Slab& slab : heap_.slabs()) upstream().deallocate(space(), slab);
}

[[gnu::flatten]] Pool::Result Pool::allocate(const Request& request, const StreamRef& stream, int device,
                                             AllocatorLock& lock) {
  if (const Result result = free_lists_.allocate(request, stream)) [[likely]] {
    return result;
  }
  return allocate_slowly(request, stream, device, lock);
}

[[gnu::flatten]] Pool::Result Pool::allocate_ready(const Request& request, const StreamRef& stream) {
  return free_lists_.allocate(request, stream);
}

[[gnu::flatten]] void Pool::deallocate(const Allocation& memory, const StreamRef& stream) noexcept {
  if (!asynchronous_) return heap_.deallocate(memory);
  if (!stream) spare_room_.note_release_with_no_stream();
  free_lists_.deallocate(memory, stream);
}

[[gnu::noinline]] Pool::Result Pool::allocate_slowly(Request request, StreamRef stream, int device,
                                                     AllocatorLock& lock) {
  if (!fits_budget(request)) return {};
  drain_caches_();
  if (const Result result = allocate_ready(request, stream)) return result;
  free_lists_.poll(lock);
  if (const Result result = allocate_ready(request, stream)) return result;
  if (grows_before_waiting && add_slab(slab_bytes_for(request, 0), device, lock)) {
    if (const Result result = allocate_ready(request, stream)) return result;
  }
  if (const Result result = reuse_memory_with_no_stream(request, stream, device, lock)) return result;
  if (free_lists_.unneeded_bytes() >= bytes_worth_a_wait(request)) {
    free_lists_.wait_for_unneeded(lock);
    if (const Result result = allocate_ready(request, stream)) return result;
  }
  // Growing by a sixteenth bounds what is reserved but unused.
  const std::size_t wanted = used_bytes() / 16;
  shrink_before_adding(request, slab_bytes_for(request, wanted), lock);
  if (const Result result = allocate_ready(request, stream)) return result;
  add_slab(slab_bytes_for(request, wanted), device, lock);
  return allocate_when_full(request, stream, device, lock);
}

// It fails if that memory cannot serve the request, or if there is too little of it to be worth a wait.
Pool::Result Pool::reuse_memory_with_no_stream(const Request& request, const StreamRef& stream, int device,
                                               AllocatorLock& lock) {
  // Ranges in shared slabs may merge with ready neighbours, so for them only the total matters.
  const FreeSet& released = free_lists_.with_no_stream();
  const std::size_t pages = request.extent_pages();
  if (slab_class_of(pages) == whole_slabs ? released.fit(pages) == nullptr : released.bytes < request.bytes())
    return {};
  if (space() != Space::Pinned && spare_room_.grow_for(request.bytes(), free_bytes(), lowest_budget())) {
    // All of the room is added at once, which keeps the later steps of a time loop away from the driver.
    const std::size_t wanted = spare_room_.bytes();
    while (free_bytes() < wanted && add_slab(slab_bytes_for(request, wanted - free_bytes()), device, lock)) {
    }
    if (const Result result = allocate_ready(request, stream)) return result;
  }
  if (released.bytes < bytes_worth_a_wait(request)) return {};
  free_lists_.wait_for_all(lock);
  return allocate_ready(request, stream);
}

// The missing room may be in a slab that another thread is adding or freeing, or in a block that another
// thread has released meanwhile. The attempts therefore repeat until nothing changes.
Pool::Result Pool::allocate_when_full(const Request& request, const StreamRef& stream, int device,
                                      AllocatorLock& lock) {
  constexpr int most_rounds = 100;
  for (int round = 0; round < most_rounds; ++round) {
    if (const Result result = allocate_ready(request, stream)) return result;
    const ReleaseNumber releases = free_lists_.releases();
    collect_all(lock);
    if (const Result result = allocate_ready(request, stream)) return result;
    wait_for_upstream_calls(lock);
    if (const Result result = allocate_ready(request, stream)) return result;
    free_all_idle(lock);
    const bool grew = add_slab(request.extent_bytes(), device, lock);
    if (const Result result = allocate_ready(request, stream)) return result;
    if (const Allocation memory = heap_.allocate_from_any_slab(request)) return {memory};
    drain_caches_();
    free_lists_.release_unused_slab_ends();
    if (!grew && upstream_calls() == 0 && free_lists_.releases() == releases) break;
  }
  return {};
}

void Pool::collect_all(AllocatorLock& lock) {
  drain_caches_();
  free_lists_.wait_for_all(lock);
}

void Pool::collect_for(const Request& request, AllocatorLock& lock) {
  drain_caches_();
  free_lists_.poll(lock);
  if (!heap_.can_serve(request) && request.bytes() >= mib && free_lists_.bytes() >= request.bytes())
    collect_all(lock);
}

void Pool::before_capture() {
  drain_caches_();
  free_lists_.record_events();
}

void Pool::trim(AllocatorLock& lock) {
  collect_all(lock);
  free_all_idle(lock);
  retention_.reset();
  spare_room_.reset();
  largest_freed_ = 0;
}

void Pool::add_usage(Usage& usage) const {
  usage.counts.reserved_bytes += reserved_bytes();
  heap_.add_usage(free_lists_.sets(), usage);
}

std::size_t Pool::slab_bytes_for(const Request& request, std::size_t wanted) const {
  const std::size_t slab_class = slab_class_of(request.extent_pages());
  // The driver rounds to 2 MiB anyway. A small budget gets small slabs, so that a few blocks cannot keep most
  // of it from being freed.
  const std::size_t unit = std::clamp(std::bit_floor(lowest_budget() / 32), page_bytes, 2 * mib);
  const std::size_t shared = slab_class == whole_slabs ? 0 : std::min(wanted, class_slab_bytes[slab_class]);
  const std::size_t bytes = round_up(std::max(request.extent_bytes(), shared), unit);
  return std::max(request.extent_bytes(), std::min(bytes, room() / page_bytes * page_bytes));
}

bool Pool::add_slab(std::size_t bytes, int device, AllocatorLock& lock) {
  const Slab slab = allocate_slab(bytes, page_bytes, device, lock);
  if (slab.memory == nullptr) return false;
  try {
    heap_.add(slab);
  } catch (...) {
    free_slabs({&slab, 1}, lock);
    throw;
  }
  return true;
}

void Pool::shrink_before_adding(const Request& request, std::size_t slab_bytes, AllocatorLock& lock) {
  const Retention::Limits limits = retention_.before_growth(used_bytes(), request.extent_pages(), slab_bytes);
  const auto beyond = [&](std::size_t limit) {
    const std::size_t total = reserved_bytes() + slab_bytes;
    return total - std::min(total, limit + spare_room_.bytes());
  };
  // Freeing a slab waits for the device anyway.
  if (beyond(limits.all) != 0 && free_lists_.bytes() > (limits.slack / 4) + spare_room_.bytes()) {
    collect_all(lock);
    if (heap_.can_serve(request)) return;
  }
  if (beyond(limits.stale) == 0) return;
  const std::vector<Slab> slabs = heap_.remove_idle(beyond(limits.all), beyond(limits.stale));
  free_idle(slabs, lock);
  for (const Slab& slab : slabs) retention_.note_freed(slab.requested_bytes());
}

void Pool::free_idle(std::span<const Slab> slabs, AllocatorLock& lock) {
  free_slabs(slabs, lock);
  for (const Slab& slab : slabs) largest_freed_ = std::max(largest_freed_, slab.requested_bytes());
}

// It takes one slab at a time and so needs no host memory, which lets trimming work when that has run out.
void Pool::free_all_idle(AllocatorLock& lock) {
  for (Slab slab = heap_.remove_one_idle(); slab.memory != nullptr; slab = heap_.remove_one_idle())
    free_idle({&slab, 1}, lock);
}

}  // namespace twinmem::detail
