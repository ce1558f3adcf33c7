#pragma once

#include <cstdint>
#include <memory>

#include "check/checked_block.hpp"

namespace twinmem::detail {

/// Tells check mode of one copy between a block's sides. If it is destroyed without `submitted`, the copy
/// failed.
class CheckedCopy {
 public:
  CheckedCopy(CheckedBlock& checked, const Transfer& transfer, bool pageable, const StreamRef& stream);
  CheckedCopy(const CheckedCopy&) = delete;
  CheckedCopy& operator=(const CheckedCopy&) = delete;
  ~CheckedCopy() {
    if (syncs_) syncs_->remove_copy(id_);
  }

  void submitted() {
    if (syncs_) syncs_->submit_copy(id_, stream_);
    syncs_.reset();
  }

 private:
  std::shared_ptr<SyncChecks> syncs_;
  StreamRef stream_;
  std::uint64_t id_ = 0;
};

}  // namespace twinmem::detail
