#include "transport/ipc_device_buffer.hpp"

#include <algorithm>
#include <bit>

namespace twinmem::mpi::detail {

IpcDeviceBuffer::IpcDeviceBuffer(std::size_t bytes, int device)
    : bytes_(round_up(bytes, std::max(64 * kib, std::bit_floor(bytes) / 4))),
      in_arena_(IpcAllocation::create(0, bytes_, device)) {
  if (in_arena_) return;
  from_driver_ = DeviceBuffer(bytes, device);
  bytes_ = from_driver_.bytes();
}

IpcDeviceMapping::IpcDeviceMapping(const IpcHandle& handle, int device)
    : in_arena_(IpcMapping::open(handle, true, device)) {
  if (in_arena_) {
    data_ = in_arena_->device();
  } else {
    from_driver_ = map_peer_buffer(handle.device_part, device);
    if (from_driver_) data_ = from_driver_.get() + handle.device_offset;
  }
}

}  // namespace twinmem::mpi::detail
