#pragma once

#include <memory>
#include <vector>

#include "mpi/handlers/buffer_location.hpp"
#include "mpi/handlers/staged_buffer.hpp"

namespace twinmem::interpose {

/// Returns twinmem's runtime. If that has not started, it starts a separate one, so the program can still
/// call `initialize`. Throws `Error` if its backend has no device.
Runtime& staging_runtime();

/// Throws `Error` inside a `Graph`, which cannot repeat an MPI call, and after a reset of the device, which
/// has destroyed the pools' memory.
void require_staging_is_possible(Runtime& runtime, std::string_view call, int device);

/// Holds the staged buffers of a call, from before MPI is called until the call or its request is over.
class StagedCall {
 public:
  /// Allocates a copy of each buffer that MPI cannot be given, and puts the copies in `arguments`. It does
  /// not fill them. Returns null if MPI can take all the buffers as they are. Throws `Error` if a buffer
  /// cannot be staged.
  static std::unique_ptr<StagedCall> prepare(Arguments& arguments, const CallBuffers& buffers,
                                             const BufferLocations& locations);

  StagedCall(Runtime& runtime, const FunctionInfo& function, int device)
      : runtime_(runtime), function_(function), device_(device) {}

  Runtime& runtime() const { return runtime_; }
  const FunctionInfo& function() const { return function_; }
  /// Returns the address that MPI was given for the call's first staged buffer.
  void* first_address() const { return buffers_.front().address(); }
  /// Returns true if the call receives a message whose length only its status gives.
  bool needs_status() const { return needs_status_; }
  /// Returns the device of the first staged buffer.
  int device() const { return device_; }
  /// Returns the size of the staged copies that are in pinned memory.
  std::size_t pinned_bytes() const;
  // These say whether the call reads, or writes, any staged buffer.
  bool reads() const;
  bool writes() const;

  /// Adds to `transfer` what MPI will read. Throws `Error` if an earlier exchange has failed.
  void add_packing(Transfer& transfer) const;
  /// Adds to `transfer` what MPI has written, given the call's result. `status` is read only if
  /// `needs_status`.
  void add_unpacking(Transfer& transfer, int result, const MPI_Status* status) const;

  // These two do the same with a transfer of their own, and run it.
  void pack() const;
  void unpack(int result, const MPI_Status* status) const;

  /// Gives up the staged copies for good, since MPI may still use them at any time.
  void abandon() noexcept;

 private:
  Runtime& runtime_;
  const FunctionInfo& function_;
  int device_;
  bool needs_status_ = false;
  std::vector<StagedBuffer> buffers_;
};

}  // namespace twinmem::interpose
