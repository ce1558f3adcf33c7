#pragma once

#include <memory>
#include <vector>

#include "exchange/schedule.hpp"

namespace twinmem::mpi::detail {

/// A plan's schedules, one for each kind of exchange that it has seen.
class ScheduleCache {
 public:
  ScheduleCache(TermsBook& terms, const Router& router) : terms_(terms), router_(router) {}

  /// Null if no exchange so far had this call and these layouts.
  std::shared_ptr<const Schedule> find(const Arguments& arguments) const;
  /// If the terms are new, this waits for every peer's, and throws `Error` if any differ.
  std::shared_ptr<const Schedule> add(const Arguments& arguments, Terms terms, Geometry& geometry);
  /// For a new pattern.
  void clear() noexcept { schedules_.clear(); }

 private:
  TermsBook& terms_;
  const Router& router_;
  std::vector<std::shared_ptr<const Schedule>> schedules_;
};

}  // namespace twinmem::mpi::detail
