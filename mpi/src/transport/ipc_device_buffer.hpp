// These classes share one device buffer between the ranks of a node. They use the arenas of ipc_memory.hpp
// where they can, because giving memory back to an arena waits for no stream. Ranks that cannot share host
// memory allocate and map the buffer through the driver instead.
#pragma once

#include <cstddef>
#include <memory>

#include "transport/ipc_memory.hpp"

namespace twinmem::mpi::detail {

/// Owns device memory that peers can map. It must outlive their `IpcDeviceMapping`s.
class IpcDeviceBuffer {
 public:
  IpcDeviceBuffer() = default;
  /// Rounds the size up, so that a message which grows slowly seldom needs a new buffer. Throws
  /// `OutOfMemory`.
  IpcDeviceBuffer(std::size_t bytes, int device);

  std::size_t bytes() const { return bytes_; }
  std::byte* data() const { return in_arena_ ? in_arena_->device() : from_driver_.data(); }
  IpcHandle handle() const {
    return in_arena_ ? in_arena_->handle() : IpcHandle{.device_part = from_driver_.handle()};
  }
  bool destruction_waits_for_device() const { return from_driver_.data() != nullptr; }

 private:
  std::size_t bytes_ = 0;
  std::unique_ptr<IpcAllocation> in_arena_;
  DeviceBuffer from_driver_;
};

/// Gives this process access to a peer's `IpcDeviceBuffer`.
class IpcDeviceMapping {
 public:
  IpcDeviceMapping(const IpcHandle& handle, int device);

  /// Returns null if the buffer could not be mapped.
  std::byte* data() const { return data_; }
  bool destruction_waits_for_device() const { return from_driver_ != nullptr; }

 private:
  std::unique_ptr<IpcMapping> in_arena_;
  PeerMapping from_driver_;
  std::byte* data_ = nullptr;
};

}  // namespace twinmem::mpi::detail
