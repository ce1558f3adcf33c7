#pragma once

#include <array>
#include <mutex>
#include <vector>

#include <twinmem/types.hpp>

#include "base/host_memory.hpp"
#include "base/locks.hpp"
#include "base/range_set.hpp"
#include "base/sizes.hpp"

namespace twinmem::detail {

/// Stores a simulated driver's memory advice by whole pages, as a real driver does. The class is thread-safe.
class PageAdvice {
 public:
  void apply(const void* memory, std::size_t bytes, Advice advice) {
    const Range pages = {address_of(memory) / system_page(),
                         divide_up(address_of(memory) + bytes, system_page())};
    const std::scoped_lock lock(mutex_);
    for (const Advice other : all) {
      if (advice == Advice::None || (prefers(advice) && prefers(other))) pages_with(other).erase(pages);
    }
    if (advice != Advice::None) pages_with(advice).insert(pages);
  }

  std::vector<Advice> at(const void* address) const {
    const std::size_t page = address_of(address) / system_page();
    const std::scoped_lock lock(mutex_);
    std::vector<Advice> found;
    for (const Advice advice : all) {
      if (pages_with(advice).overlaps({page, page + 1})) found.push_back(advice);
    }
    return found;
  }

 private:
  static constexpr std::array all = {Advice::PreferHost, Advice::PreferDevice, Advice::ReadMostly,
                                     Advice::AccessedByHost, Advice::AccessedByDevice};
  static bool prefers(Advice advice) {
    return advice == Advice::PreferHost || advice == Advice::PreferDevice;
  }
  RangeSet& pages_with(Advice advice) const { return pages_.at(static_cast<std::size_t>(advice) - 1); }

  mutable Mutex<LockRank::Leaf> mutex_;
  mutable std::array<RangeSet, all.size()> pages_;
};

}  // namespace twinmem::detail
