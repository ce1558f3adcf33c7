#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "datatype/analysis.hpp"

namespace twinmem::mpi::detail {

/// Holds what twinmem knows of an MPI datatype, and stays valid after the program has freed that datatype. A
/// message's length is given in packed bytes, so it may end inside an element. The class is thread-safe.
class Datatype {
 public:
  /// Analyses a datatype at its first use, and keeps the result until the datatype is freed. Throws `Error`
  /// for a null datatype.
  static std::shared_ptr<const Datatype> of(MPI_Datatype type);

  explicit Datatype(MPI_Datatype type) : analysis_(analyse(type)) {}

  std::size_t size() const { return analysis_.size; }
  std::int64_t extent() const { return analysis_.extent; }
  const TypeLayout& layout() const { return analysis_.layout; }
  /// Returns a datatype with the same type signature and size, for elements that have been packed.
  MPI_Datatype packed_type() const { return analysis_.packed.get(); }

  /// Returns the packed size of `count` elements. Throws `OutOfMemory` if their size or their span overflows.
  std::size_t bytes_of(std::size_t count) const;
  /// Returns true if any number of elements is contiguous, and starts at the buffer's address.
  bool is_dense() const { return analysis_.is_dense; }
  /// Returns true if packing a message would not change it.
  bool is_contiguous(std::size_t bytes) const {
    return analysis_.is_run && (bytes <= size() || extent() == static_cast<std::int64_t>(size()));
  }
  /// Returns the bounds of a message that is not empty. Unless it is contiguous, its last element counts
  /// whole.
  ByteBounds bounds_of(std::size_t bytes) const;

  /// Returns the job that copies a chunk of a message on the host. `packed` is the address of that chunk.
  PackJob job_on_host(std::uintptr_t buffer, Range chunk, std::byte* packed) const;
  /// Returns the same job for a kernel. `table` is the result of `table_on` for the kernel's device.
  PackJob job_on_device(std::uintptr_t buffer, Range chunk, std::byte* packed, const LayoutNode* table) const;
  /// Returns the layout's table in a device's memory, which the first call uploads. Returns null if the table
  /// fits in a job.
  const LayoutNode* table_on(Runtime& runtime, int device) const;

  /// Returns the bytes that a message writes, as offsets from the lower end of its bounds.
  std::shared_ptr<const WrittenBytes> written_by(std::size_t bytes) const;

 private:
  TypeAnalysis analysis_;
  mutable std::mutex mutex_;
  mutable std::map<int, ScratchMemory> tables_;
  /// Tracking watches the outer pointer as `WrittenBytes::owner`, and so learns when an entry has been
  /// dropped.
  mutable std::map<std::size_t, std::shared_ptr<std::shared_ptr<WrittenBytes>>> written_;
};

}  // namespace twinmem::mpi::detail
