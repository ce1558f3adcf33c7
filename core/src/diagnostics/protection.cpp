#include "diagnostics/protection.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "base/host_memory.hpp"
#include "base/sizes.hpp"

namespace twinmem::detail {
namespace {

// Each run can add two mappings to the process, which Linux allows 65,530 of.
constexpr std::size_t most_runs = 16384;
std::size_t runs_in_process = 0;
std::uint64_t changes_in_process = 0;

}  // namespace

std::uint64_t Protection::changes() { return changes_in_process; }

std::vector<Range> Protection::pages_within(const RangeSet& set) const {
  std::vector<Range> pages;
  if (bytes_ == 0) return pages;
  const std::size_t page = system_page();
  const std::uintptr_t base = address_of(first_);
  for (const Range& range : set.within({0, bytes_})) {
    const std::uintptr_t begin = round_up(base + range.begin, page);
    const std::uintptr_t end =
        padded_ && range.end == bytes_ ? round_up(base + bytes_, page) : (base + range.end) / page * page;
    if (begin < end) pages.push_back({begin - base, end - base});
  }
  return pages;
}

bool Protection::protect(const Range& pages, int access) const noexcept {
  ++changes_in_process;
  return mprotect(first_ + pages.begin, pages.size(), access) == 0;
}

void Protection::set(const RangeSet& forbidden, const RangeSet& read_only) {
  RangeSet either = forbidden;
  either.insert(read_only);
  RangeSet readable;
  std::vector<Run> wanted;
  for (const Range& pages : pages_within(either)) readable.insert(pages);
  for (const Range& pages : pages_within(forbidden)) {
    readable.erase(pages);
    wanted.push_back({pages, PROT_NONE});
  }
  for (const Range& pages : readable.within({0, max_bytes})) wanted.push_back({pages, PROT_READ});
  wanted.resize(std::min({wanted.size(), std::size_t{256}, most_runs - (runs_in_process - runs_.size())}));
  if (wanted == runs_) return;

  RangeSet opened;
  for (const Run& run : runs_) opened.insert(run.pages);
  for (const Run& run : wanted) opened.erase(run.pages);
  for (const Range& pages : opened.within({0, max_bytes})) protect(pages, PROT_READ | PROT_WRITE);
  for (const Run& run : wanted) protect(run.pages, run.access);
  runs_in_process += wanted.size() - runs_.size();
  runs_ = std::move(wanted);
}

bool Protection::covers(const void* address) const {
  const std::size_t offset = address_of(address) - address_of(first_);
  return std::ranges::any_of(
      runs_, [=](const Run& run) { return run.pages.begin <= offset && offset < run.pages.end; });
}

void Protection::open() noexcept {
  for (const Run& run : runs_) protect(run.pages, PROT_READ | PROT_WRITE);
  runs_in_process -= runs_.size();
  runs_.clear();
}

}  // namespace twinmem::detail
