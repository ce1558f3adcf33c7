#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include <twinmem/report.hpp>

#include "base/locks.hpp"

namespace twinmem::detail {

/// Counts the buffers that were staged for each MPI function. The class is thread-safe.
class StagingStatistics {
 public:
  /// `call` must be a string literal. `to` is empty for data that stayed on the device.
  void add(std::string_view call, std::optional<Side> to, std::size_t bytes);
  std::vector<StagingReport> rows() const;

 private:
  mutable Mutex<LockRank::Leaf> mutex_;
  std::map<std::string_view, StagingReport> by_call_;
};

}  // namespace twinmem::detail
