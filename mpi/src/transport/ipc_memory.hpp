// This file hands out memory that the other ranks of a node can map.
//
// CUDA shares device memory only in units of 2 MiB, and each piece of shared host memory needs a file
// descriptor. Allocations are therefore cut from arenas, which have a host part and a device part, and a peer
// maps each arena once. Destroying an allocation or a mapping calls no CUDA function, so it never waits for
// a stream. `free_unused_ipc_memory` gives the arenas back. Everything here is thread-safe.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "comm/calls.hpp"
#include "transport/shared_buffers.hpp"

namespace twinmem::mpi::detail {

struct IpcArena;
struct MappedIpcArena;

/// Tells a peer where an `IpcAllocation` is. A handle that is all zeros names nothing.
struct IpcHandle {
  SharedHandle host_part = {};
  SharedHandle device_part = {};
  std::size_t host_offset = 0;
  std::size_t device_offset = 0;
};

/// Owns pinned host memory, and optionally device memory, that peers can map. The memory is reused only after
/// this object and every peer's `IpcMapping` of it have been destroyed. A peer must open its mapping while
/// this object lives.
class IpcAllocation {
 public:
  /// Returns null if host memory cannot be shared, and throws `OutOfMemory` if the device has no room. The
  /// contents are unknown.
  static std::unique_ptr<IpcAllocation> create(std::size_t host_bytes, std::size_t device_bytes, int device);
  IpcAllocation(const IpcAllocation&) = delete;
  IpcAllocation& operator=(const IpcAllocation&) = delete;
  /// No stream of this process may be using the memory.
  ~IpcAllocation();

  std::byte* host() const { return host_; }
  std::byte* device() const { return device_; }
  const IpcHandle& handle() const { return handle_; }

 private:
  IpcAllocation() = default;

  IpcArena* arena_ = nullptr;
  IpcHandle handle_;
  std::byte* host_ = nullptr;
  std::byte* device_ = nullptr;
};

/// Gives this process access to a peer's `IpcAllocation`.
class IpcMapping {
 public:
  /// Returns null if the memory cannot be mapped. The device memory is mapped only `with_device`.
  static std::unique_ptr<IpcMapping> open(const IpcHandle& handle, bool with_device, int device);
  IpcMapping(const IpcMapping&) = delete;
  IpcMapping& operator=(const IpcMapping&) = delete;
  /// No stream of this process may be using the memory.
  ~IpcMapping();

  std::byte* host() const { return host_; }
  std::byte* device() const { return device_; }

 private:
  IpcMapping() = default;

  MappedIpcArena* arena_ = nullptr;
  std::byte* host_ = nullptr;
  std::byte* device_ = nullptr;
};

/// Frees and unmaps the IPC memory that no exchange uses. It may wait for the device. Returns false if a peer
/// still has memory mapped that this rank no longer uses.
bool free_unused_ipc_memory() noexcept;

}  // namespace twinmem::mpi::detail
