#pragma once

#include <string_view>
#include <vector>

#include "staging/message_memory.hpp"

namespace twinmem::mpi::detail {

/// Says where the staged copy of a buffer lies.
struct StagedCopy {
  std::byte* data;  ///< The first packed byte is here. With `keeps_gaps`, the buffer's lowest byte is.
  Space space;
  /// The copy has the buffer's own layout, as a reduction needs. It must then be in pageable memory.
  bool keeps_gaps = false;
};

/// Returns a point that follows the work so far on the current device's legacy default stream, and on this
/// thread's.
SyncPoint after_default_streams(Runtime& runtime);

/// Copies buffers of any datatypes to their staged copies, or back. All the buffers that are on one device
/// share their launches and one wait.
///
/// With no stream, the work runs on the thread's default stream. It then follows earlier work on the legacy
/// default stream, such as a `cudaMemcpy` from pageable memory or a `cudaMemset`, which return before they
/// have finished.
class Transfer {
 public:
  Transfer(Runtime& runtime, Packing direction, const StreamRef& stream = {})
      : runtime_(runtime), direction_(direction), stream_(stream) {}

  /// `call` names the program's call in errors, the report and the timeline, and must be a string literal.
  void add(std::string_view call, const TypedBuffer& buffer, const StagedCopy& staged);

  /// Makes the copies. They are complete on return, except that unpacking on a stream may only be queued.
  void run();

 private:
  struct Item {
    std::string_view call;
    TypedBuffer buffer;
    StagedCopy staged;
    MessageMemory memory;
  };

  /// Holds the work for one device.
  struct Batch {
    int device;
    std::vector<Copy> copies = {};
    std::vector<PackJob> jobs = {};
    std::vector<Copy> pageable_copies = {};
    std::vector<const Item*> pageable_items = {};  ///< These need packing.
  };

  bool unpacks() const { return direction_ == Packing::Unpack; }
  Batch& batch_of(int device);
  void plan(const Item& item);
  void plan_copy(const Item& item, const Operand& operand, std::size_t position);
  void run_batch(const Batch& batch);
  void pack_through_pinned_buffers(const Item& item, int device);
  void count_for_report() const;

  Runtime& runtime_;
  Packing direction_;
  StreamRef stream_;
  std::vector<Item> items_;
  std::vector<Batch> batches_;
  std::vector<Copy> host_copies_;
};

}  // namespace twinmem::mpi::detail
