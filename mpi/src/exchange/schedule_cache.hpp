#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "exchange/schedule.hpp"

namespace twinmem::mpi::detail {

/// A plan's schedules, one for each kind of exchange that it has seen, and the device's copies of the index
/// lists that they read.
class ScheduleCache {
 public:
  ScheduleCache(TermsBook& terms, const Router& router, int device)
      : terms_(terms), router_(router), device_(device) {}

  /// Null if no exchange so far had this call and these layouts.
  std::shared_ptr<const Schedule> find(const Arguments& arguments) const;
  /// If the terms are new, this waits for every peer's, and throws `Error` if any differ.
  std::shared_ptr<const Schedule> add(const Arguments& arguments, Terms terms, Pattern& pattern);
  /// For a new pattern. No kernel may be using the old one's lists.
  void clear() noexcept;

 private:
  const std::uint32_t* locate(Side side, std::span<const std::uint32_t> table);

  TermsBook& terms_;
  const Router& router_;
  int device_;
  std::vector<std::shared_ptr<const Schedule>> schedules_;
  std::map<const std::uint32_t*, ScratchMemory> tables_on_device_;  // by their address in the pattern
};

}  // namespace twinmem::mpi::detail
