#pragma once

#include <memory>
#include <span>
#include <vector>

#include "exchange/schedule.hpp"

namespace twinmem::mpi::detail {

/// Holds one call of a plain exchange, whose arguments have been checked.
struct CheckedCall {
  std::vector<FieldSpec> fields;
  Arguments arguments;
  std::shared_ptr<Schedule> schedule;  ///< is null until `ScheduleCache::complete` has made one
  Signature types;                     ///< is what `Pattern::types_signature` returns
  Signature signature;                 ///< is valid only while `schedule` is null
};

/// Keeps a plan's schedules, one for each kind of plain exchange that it has seen. It also remembers the
/// latest calls, so that a field of thousands of patches is checked only once.
class ScheduleCache {
 public:
  /// Checks the arguments, and finds their schedule if there is one. It involves no other rank.
  std::shared_ptr<CheckedCall> check(const FieldList& fields, const ExchangeOptions& options,
                                     const DevicePattern& device_pattern);
  /// Makes the call's schedule. If its signature is new, this waits for every peer's, and throws `Error` if
  /// one differs.
  void complete(CheckedCall& call, const std::shared_ptr<DevicePattern>& device_pattern,
                const RouteTable& routes, SignatureCache& signatures);
  void clear() noexcept;

 private:
  std::vector<std::shared_ptr<Schedule>> schedules_;
  std::vector<std::shared_ptr<CheckedCall>> recent_calls_;  // The latest call comes first.
};

}  // namespace twinmem::mpi::detail
