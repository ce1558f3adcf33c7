#include "report/staging_statistics.hpp"

namespace twinmem::detail {

void StagingStatistics::add(std::string_view call, std::optional<Side> to, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  StagingReport& row = by_call_[call];
  CopyCount& count = !to ? row.on_device : to == Side::Host ? row.to_host : row.to_device;
  ++count.copies;
  count.bytes += bytes;
}

std::vector<StagingReport> StagingStatistics::rows() const {
  const std::scoped_lock lock(mutex_);
  std::vector<StagingReport> rows;
  rows.reserve(by_call_.size());
  for (const auto& [call, row] : by_call_) rows.emplace_back(row).call = call;
  return rows;
}

}  // namespace twinmem::detail
