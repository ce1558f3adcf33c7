#include "check/checked_copy.hpp"

#include <vector>

#include "base/box_operations.hpp"

namespace twinmem::detail {

CheckedCopy::CheckedCopy(CheckedBlock& checked, const Transfer& transfer, bool pageable,
                         const StreamRef& stream)
    : syncs_(checked.sync_checks()), stream_(stream) {
  checked.check_margins(!stream);
  if (!syncs_) return;
  std::vector<Range> ranges = transfer.box != nullptr
                                  ? rows_of(*transfer.box)
                                  : std::vector(transfer.ranges.begin(), transfer.ranges.end());
  id_ = syncs_->begin_copy(transfer.to, std::move(ranges), pageable, stream);
}

}  // namespace twinmem::detail
