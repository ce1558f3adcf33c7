#include "staging/staging_memory.hpp"

#include <atomic>
#include <new>

namespace twinmem::mpi::detail {
namespace {

/// This much pinned and device memory is in use for staging.
constinit std::atomic<std::size_t> limited_staging_bytes = 0;

}  // namespace

StagingMemory::StagingMemory(Runtime& runtime, Space preferred, std::size_t bytes, int device) {
  if (preferred == Space::Device && try_allocate(runtime, Space::Device, bytes, device)) return;
  if (preferred != Space::Pageable && try_allocate(runtime, Space::Pinned, bytes, device)) return;
  memory_ = runtime.scratch.outside_budget(Space::Pageable, bytes, device);
}

StagingMemory& StagingMemory::operator=(StagingMemory&& other) noexcept {
  release_after({});
  memory_ = std::move(other.memory_);
  space_ = other.space_;
  return *this;
}

bool StagingMemory::try_allocate(Runtime& runtime, Space space, std::size_t bytes, int device) {
  // Large buffers leave a quarter of the limit to small ones, for which pageable memory is slowest.
  const std::size_t limit = bytes > mib ? most_bytes_in_all / 4 * 3 : most_bytes_in_all;
  // Threads that pass this test together can exceed the limit by one buffer each.
  if (bytes > most_bytes_each || limited_staging_bytes + bytes > limit) return false;
  try {
    memory_ = runtime.scratch.outside_budget(space, bytes, device);
  } catch (const std::bad_alloc&) {
    return false;
  }
  space_ = space;
  limited_staging_bytes += bytes;
  return true;
}

void StagingMemory::stop_counting() noexcept {
  if (space_ != Space::Pageable) limited_staging_bytes -= memory_.bytes();
}

void StagingMemory::release_after(const StreamRef& last_use) noexcept {
  stop_counting();
  last_use&& space_ != Space::Pageable ? memory_.release_after(last_use) : memory_.release_idle();
}

void StagingMemory::abandon() noexcept {
  stop_counting();
  memory_.abandon();
}

}  // namespace twinmem::mpi::detail
