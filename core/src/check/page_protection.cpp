#include "check/page_protection.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "base/host_memory.hpp"
#include "base/sizes.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

// Each run of protected pages can add two memory mappings, and Linux allows a process 65,530.
constexpr std::size_t most_runs = 16384;
std::size_t runs_in_process = 0;
std::uint64_t changes_in_process = 0;

void warn_of_shortage() {
  static bool warned = false;
  if (std::exchange(warned, true)) return;
  warn(
      "the process has no more memory mappings to spare for check mode, which will now miss some mistakes; "
      "check a run with fewer blocks, or fewer separate stale ranges");
}

}  // namespace

std::uint64_t PageProtection::changes() { return changes_in_process; }

Range PageProtection::round_to_pages(const Range& range) const {
  const std::size_t page = system_page();
  const std::size_t page_offset = address_of(first_) % page;
  return {std::min(bytes_, std::max(page_offset, (page_offset + range.begin) / page * page) - page_offset),
          std::min(bytes_, round_up(page_offset + range.end, page) - page_offset)};
}

Range PageProtection::pages_inside(const Range& range) const {
  const std::size_t page = system_page();
  const std::uintptr_t base = address_of(first_);
  const std::uintptr_t begin = round_up(base + range.begin, page);
  const std::uintptr_t end =
      padded_ && range.end == bytes_ ? round_up(base + bytes_, page) : (base + range.end) / page * page;
  return {begin - base, std::max(begin, end) - base};
}

RangeSet PageProtection::pages_inside(const RangeSet& set) const {
  RangeSet pages;
  for (const Range& range : set.within({0, bytes_})) {
    if (const Range inside = pages_inside(range); inside.size() != 0) pages.insert(inside);
  }
  return pages;
}

std::size_t PageProtection::runs_touching(const Range& pages) const {
  const Range wider = {std::max<std::size_t>(pages.begin, 1) - 1, pages.end + 1};
  return no_access_.within(wider).size() + read_only_.within(wider).size();
}

bool PageProtection::protect(const Range& pages, int access) noexcept {
  ++changes_in_process;
  maybe_protected_ = true;
  return mprotect(first_ + pages.begin, pages.size(), access) == 0;
}

void PageProtection::set(const Range& window, const RangeSet& forbidden, const RangeSet& read_only) {
  const Range pages = pages_inside(window);
  if (pages.size() == 0) return;
  RangeSet either = forbidden;
  either.insert(read_only);
  const std::vector<Range> to_forbid = pages_inside(forbidden).within(pages);
  RangeSet to_read = pages_inside(either);
  for (const Range& run : to_forbid) to_read.erase(run);
  if (to_forbid == no_access_.within(pages) && to_read.within(pages) == read_only_.within(pages)) return;

  RangeSet to_unprotect;
  for (const RangeSet* before : {&no_access_, &read_only_}) {
    for (const Range& run : before->within(pages)) to_unprotect.insert(run);
  }
  const std::size_t runs_before = runs_touching(pages);
  std::size_t room = most_runs - std::min(most_runs, runs_in_process - runs_before);
  bool complete = true;
  const auto apply = [&](RangeSet& now, const std::vector<Range>& wanted, int access) {
    now.erase(pages);
    for (const Range& run : wanted) {
      complete = complete && room-- != 0 && protect(run, access);
      if (!complete) return;
      now.insert(run);
      to_unprotect.erase(run);
    }
  };
  apply(no_access_, to_forbid, PROT_NONE);
  apply(read_only_, to_read.within(pages), PROT_READ);
  const std::size_t added = runs_touching(pages) - runs_before;
  runs_ += added;
  runs_in_process += added;
  // Unprotecting the middle of a run needs a mapping too. If that fails, the whole array is unprotected.
  if (!std::ranges::all_of(to_unprotect.within(pages),
                           [&](const Range& run) { return protect(run, PROT_READ | PROT_WRITE); })) {
    complete = false;
    unprotect();
  }
  if (!complete) warn_of_shortage();
}

bool PageProtection::covers(const void* address) const {
  const std::size_t offset = address_of(address) - address_of(first_);
  return offset < max_bytes &&
         (no_access_.overlaps({offset, offset + 1}) || read_only_.overlaps({offset, offset + 1}));
}

void PageProtection::unprotect() noexcept {
  if (maybe_protected_) protect(pages_inside(Range{0, bytes_}), PROT_READ | PROT_WRITE);
  maybe_protected_ = false;
  runs_in_process -= std::exchange(runs_, 0);
  no_access_ = {};
  read_only_ = {};
}

}  // namespace twinmem::detail
