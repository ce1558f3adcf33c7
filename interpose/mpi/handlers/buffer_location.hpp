// This check decides quickly, and without starting twinmem, whether a call has any device buffer. A
// `Transfer` later looks up exactly which arrays a staged buffer lies in.
#pragma once

#include <cstdint>

#include "mpi/handlers/buffers.hpp"

namespace twinmem::interpose {

/// Says where the bytes of a buffer are.
struct BufferLocation {
  bool any_on_device = false;
  bool any_elsewhere = false;  ///< Some bytes are on the host, or on a device other than `device`.
  bool any_unmanaged = false;  ///< Some bytes are in device memory that the host cannot reach at all.
  int device = 0;
};

/// Holds the location of each of a call's buffers.
using BufferLocations = std::array<BufferLocation, CallBuffers::most>;

/// Fills in `locations`, and returns true if any buffer is on a device. Managed memory counts as being on the
/// device, and pinned memory as being on the host. It also returns false if a count is negative or a datatype
/// is null, so that the call goes to MPI, which reports that.
bool locate(const CallBuffers& buffers, BufferLocations& locations);

}  // namespace twinmem::interpose
