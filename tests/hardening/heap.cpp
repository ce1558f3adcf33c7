// An `operator new` that counts, and fails when a test says.
#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "hardening/hardening.hpp"

namespace {

std::atomic<std::size_t> live_bytes = 0;

void* take(std::size_t bytes, std::size_t alignment) {
  long& left = twinmem::test::allocations_until_failure();
  const bool fails = left == 0;
  if (left >= 0) --left;
  if (fails) throw std::bad_alloc();
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(alignment, sizeof(void*)), std::max<std::size_t>(bytes, 1)) != 0)
    throw std::bad_alloc();
  live_bytes += malloc_usable_size(memory);
  return memory;
}

void give(void* memory) noexcept {
  live_bytes -= malloc_usable_size(memory);
  std::free(memory);
}

}  // namespace

long& twinmem::test::allocations_until_failure() noexcept {
  thread_local long left = -1;
  return left;
}

std::size_t twinmem::test::heap_bytes() noexcept { return live_bytes; }

void* operator new(std::size_t bytes) { return take(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return take(bytes, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept try {
  return take(bytes, alignof(std::max_align_t));
} catch (const std::bad_alloc&) {
  return nullptr;
}
void operator delete(void* memory) noexcept { give(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { give(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { give(memory); }
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  give(memory);
}
