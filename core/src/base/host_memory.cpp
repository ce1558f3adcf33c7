#include "base/host_memory.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <thread>
#include <vector>

#include "base/sizes.hpp"

namespace twinmem::detail {

std::size_t system_page() noexcept {
  static const auto bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return bytes;
}

void* map_pages(std::size_t bytes) noexcept {
  bytes = round_up(bytes, system_page());
  void* const mapped =
      mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const std::size_t skipped = round_up(address_of(mapped), huge_page) - address_of(mapped);
  std::byte* const first = static_cast<std::byte*>(mapped) + skipped;
  if (skipped != 0) munmap(mapped, skipped);
  munmap(first + bytes, huge_page - skipped);
  if (bytes >= huge_page) madvise(first, bytes, MADV_HUGEPAGE);
  return first;
}

void unmap_pages(void* memory, std::size_t bytes) noexcept { munmap(memory, bytes); }

void prepare_for_pinning(void* memory, std::size_t bytes, int threads) {
  madvise(memory, bytes, MADV_DONTFORK);
  // The kernel zeroes each page at its first touch, which is most of the cost of pinning, so threads share
  // that work.
  constexpr std::size_t least_share = 32 * mib;
  const std::size_t share =
      std::max(least_share, round_up(divide_up(bytes, static_cast<std::size_t>(threads)), huge_page));
  const auto touch = [=, step = system_page()](std::size_t from) {
    for (std::size_t at = from; at < std::min(bytes, from + share); at += step) {
      static_cast<volatile char*>(memory)[at] = 0;
    }
  };
  std::vector<std::jthread> helpers;
  for (std::size_t from = share; from < bytes; from += share) {
    try {
      helpers.emplace_back(touch, from);
    } catch (const std::system_error&) {
      touch(from);  // The process may start no more threads.
    }
  }
  touch(0);
}

void copy_past_cache(void* to, const void* from, std::size_t bytes) noexcept {
  auto* const target = static_cast<std::byte*>(to);
  const auto* const source = static_cast<const std::byte*>(from);
  std::size_t done = 0;
#ifdef __SSE2__
  constexpr std::size_t line = 64;
  if (bytes >= 64 * kib) {
    done = round_up(address_of(to), line) - address_of(to);
    std::memcpy(target, source, done);
    for (; done + line <= bytes; done += line) {
      // The processor's own prefetching stops at each page.
      __builtin_prefetch(source + std::min(done + (4 * kib), bytes), 0, 2);
      for (std::size_t word = 0; word < 4; ++word) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(target + done) + word,
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + done) + word));
      }
    }
    _mm_sfence();
  }
#endif
  std::memcpy(target + done, source + done, bytes - done);
}

bool is_mapped(const void* first, std::size_t bytes) noexcept {
  const std::size_t skipped = address_of(first) % system_page();
  auto* const page = const_cast<char*>(static_cast<const char*>(first)) - skipped;  // NOLINT(*-const-cast)
  // With `MS_ASYNC`, the call writes nothing back and only looks for unmapped pages.
  return msync(page, skipped + bytes, MS_ASYNC) == 0 || errno != ENOMEM;
}

std::size_t physical_memory() { return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * system_page(); }

int usable_cpus() {
  cpu_set_t mask;
  return sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : 1;
}

}  // namespace twinmem::detail
