#include "check/page_protection.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <utility>

#include "base/host_memory.hpp"
#include "base/sizes.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

// Linux allows a process 65,530 memory mappings.
constexpr std::ptrdiff_t most_boundaries = 32768;
constinit std::atomic<std::ptrdiff_t> boundaries_in_process = 0;
constinit std::atomic<std::uint64_t> changes_in_process = 0;

void warn_of_shortage() {
  static constinit std::atomic<bool> warned = false;
  if (warned.exchange(true)) return;
  warn(
      "the process has no more memory mappings to spare for check mode, which will now miss some mistakes; "
      "check a run with fewer blocks, or fewer separate stale ranges");
}

}  // namespace

// glibc maps a large allocation by itself, behind a header of two words: zero, and the mapping's size with
// the flag 2.
[[gnu::no_sanitize_address]] PageProtection::OwnedEdges PageProtection::edges_of_foreign_array(
    const std::byte* first, std::size_t bytes) {
  constexpr std::size_t header_bytes = 2 * sizeof(std::size_t);
  const std::size_t page = system_page();
  if (address_of(first) % page != header_bytes) return {false, false};
  const auto* const header = reinterpret_cast<const volatile std::size_t*>(first - header_bytes);
  const std::size_t mapped = header[1] - 2;
  const bool is_mapped_alone =
      header[0] == 0 && mapped % page == 0 && mapped - (bytes + header_bytes) < page + header_bytes;
  return {is_mapped_alone, is_mapped_alone};
}

PageProtection::PageProtection(std::byte* first, std::size_t bytes, OwnedEdges edges)
    : first_(address_of(first)), bytes_(bytes) {
  const std::size_t page = system_page();
  first_page_ = edges.front ? first_ / page * page : round_up(first_, page);
  const std::uintptr_t end = edges.back ? round_up(first_ + bytes, page) : (first_ + bytes) / page * page;
  pages_.assign((std::max(end, first_page_) - first_page_) / page, PageAccess::ReadWrite);
}

void PageProtection::unprotect_pages_of(const std::byte* first, std::size_t bytes) noexcept {
  const std::uintptr_t begin = round_up(address_of(first), system_page());
  const std::uintptr_t end = (address_of(first) + bytes) / system_page() * system_page();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (begin < end) mprotect(reinterpret_cast<void*>(begin), end - begin, PROT_READ | PROT_WRITE);
}

std::uint64_t PageProtection::changes() { return changes_in_process; }

Range PageProtection::round_to_pages(const Range& range) const {
  const std::size_t page = system_page();
  return {std::max(first_, (first_ + range.begin) / page * page) - first_,
          std::min(bytes_, round_up(first_ + range.end, page) - first_)};
}

Range PageProtection::pages_of(const Range& range) const {
  const std::size_t page = system_page();
  const auto from_first_page = [&](std::size_t offset) {
    return std::max(first_ + offset, first_page_) - first_page_;
  };
  const std::size_t end = std::min(pages_.size(), divide_up(from_first_page(range.end), page));
  return {range.begin >= range.end ? end : std::min(end, from_first_page(range.begin) / page), end};
}

Range PageProtection::bytes_of(std::size_t first_page, std::size_t end_page) const {
  const auto offset_of = [&](std::size_t page) {
    return std::min(bytes_, std::max(first_, first_page_ + (page * system_page())) - first_);
  };
  return {offset_of(first_page), offset_of(end_page)};
}

PageAccess PageProtection::access_at(const void* address) const {
  const std::size_t page = (address_of(address) - first_page_) / system_page();
  return page < pages_.size() ? pages_[page] : PageAccess::ReadWrite;
}

template <class Visit>
void PageProtection::for_each_run(const Range& pages, const Visit& visit) const {
  for (Range run = {pages.begin, pages.begin}; run.end < pages.end;) {
    run.begin = run.end;
    const PageAccess access = pages_[run.begin];
    while (run.end < pages.end && pages_[run.end] == access) ++run.end;
    visit(run, access);
  }
}

std::vector<Range> PageProtection::writable() const {
  std::vector<Range> ranges;
  for_each_run({0, pages_.size()}, [&](const Range& run, PageAccess access) {
    if (access == PageAccess::ReadWrite) ranges.push_back(bytes_of(run.begin, run.end));
  });
  return ranges;
}

std::ptrdiff_t PageProtection::boundaries_around(const Range& pages) const {
  const auto access = [&](std::size_t page) {
    return page < pages_.size() ? pages_[page] : PageAccess::ReadWrite;
  };
  std::ptrdiff_t count = 0;
  for (std::size_t page = pages.begin; page <= pages.end; ++page)
    count += access(page - 1) != access(page) ? 1 : 0;
  return count;
}

bool PageProtection::protect(const Range& pages, PageAccess access) noexcept {
  constexpr std::array flags = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};
  ++changes_in_process;
  maybe_protected_ = true;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* const first = reinterpret_cast<void*>(first_page_ + (pages.begin * system_page()));
  return mprotect(first, pages.size() * system_page(), flags[static_cast<std::size_t>(access)]) == 0;
}

bool PageProtection::set_pages(const Range& pages, PageAccess access) noexcept {
  const std::span entries = std::span(pages_).subspan(pages.begin, pages.size());
  if (std::ranges::count(entries, access) == std::ssize(entries)) return true;
  const std::ptrdiff_t before = boundaries_around(pages);
  std::ranges::fill(entries, access);
  const std::ptrdiff_t added = boundaries_around(pages) - before;
  boundaries_ += added;
  const bool fits = (boundaries_in_process += added) <= most_boundaries || added <= 0;
  if (fits && protect(pages, access)) return true;
  unprotect();
  warn_of_shortage();
  return false;
}

bool PageProtection::set(const Range& range, PageAccess access) noexcept {
  return set_pages(pages_of(range), access);
}

bool PageProtection::allow(const Range& range, PageAccess access) noexcept {
  if (access == PageAccess::ReadWrite) return set(range, access);
  bool complete = true;
  for_each_run(pages_of(range), [&](const Range& run, PageAccess now) {
    if (now < access) complete = set_pages(run, access) && complete;
  });
  return complete;
}

void PageProtection::allow_briefly(const Range& range, PageAccess access) noexcept {
  for_each_run(pages_of(range), [&](const Range& run, PageAccess now) {
    if (now < access && !protect(run, access)) unprotect();
  });
}

void PageProtection::restore(const Range& range) noexcept {
  for_each_run(pages_of(range), [&](const Range& run, PageAccess now) {
    if (now != PageAccess::ReadWrite) protect(run, now);
  });
}

void PageProtection::unprotect() noexcept {
  // An adopted array may be a file that was mapped for reading.
  if (maybe_protected_ && !protect({0, pages_.size()}, PageAccess::ReadWrite))
    protect({0, pages_.size()}, PageAccess::Read);
  maybe_protected_ = false;
  boundaries_in_process -= std::exchange(boundaries_, 0);
  std::ranges::fill(pages_, PageAccess::ReadWrite);
}

}  // namespace twinmem::detail
