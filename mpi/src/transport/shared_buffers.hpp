// This file provides memory that other processes on the machine can map.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

/// Owns a whole driver allocation that other processes can map. It lies outside the pools, since an IPC
/// handle names all of one.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  /// Makes room if it must, and throws `OutOfMemory` if that fails.
  DeviceBuffer(std::size_t bytes, int device);
  /// Returns an empty buffer if no room can be made, or the driver cannot share memory.
  static DeviceBuffer shared_if_possible(std::size_t bytes, int device);
  DeviceBuffer(DeviceBuffer&& other) noexcept { swap(other); }
  DeviceBuffer& operator=(DeviceBuffer&& other) noexcept {
    DeviceBuffer(std::move(other)).swap(*this);
    return *this;
  }
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  /// Nothing may be using the buffer.
  ~DeviceBuffer();

  std::byte* data() const { return state_.data; }
  std::size_t bytes() const { return state_.bytes; }
  const SharedHandle& handle() const { return state_.handle; }
  /// Leaves the memory allocated for the life of the process, and out of the statistics.
  void keep_for_ever() noexcept;

 private:
  struct State {
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    int device = 0;
    bool shared = false;
    SharedHandle handle = {};
  };
  bool allocate(std::size_t bytes, int device, bool shared);
  void swap(DeviceBuffer& other) noexcept { std::swap(state_, other.state_); }

  State state_;
};

struct CloseMapping {
  int device = 0;
  void operator()(std::byte* memory) const noexcept;
};

/// Maps another process's shared `DeviceBuffer`. It must be closed before its owner frees it.
using PeerMapping = std::unique_ptr<std::byte, CloseMapping>;

/// Returns null if kernels on `device` cannot reach the buffer.
PeerMapping map_peer_buffer(const SharedHandle& handle, int device);

/// Maps zeroed, pinned host memory that several processes and their devices use. It lasts until the last of
/// them has unmapped it.
class SharedPages {
 public:
  // Both return null if the memory cannot be shared or pinned.
  static std::unique_ptr<SharedPages> create(std::size_t bytes, int device);
  static std::unique_ptr<SharedPages> open(const SharedHandle& handle, int device);
  SharedPages(const SharedPages&) = delete;
  SharedPages& operator=(const SharedPages&) = delete;
  /// No stream of this process may be using it. It may wait for the device.
  ~SharedPages();

  std::byte* data() const { return data_; }
  const SharedHandle& handle() const;

 private:
  SharedPages(std::unique_ptr<SharedMemory> memory, int device);
  static std::unique_ptr<SharedPages> pinned(std::unique_ptr<SharedMemory> memory, int device);

  std::unique_ptr<SharedMemory> memory_;
  std::byte* data_ = nullptr;  // It is null until the memory is pinned.
  int device_;
};

}  // namespace twinmem::mpi::detail
