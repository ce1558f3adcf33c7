#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "base/range.hpp"
#include "registry/record.hpp"
#include "streams/streams.hpp"
#include "transfer/pipeline.hpp"

namespace twinmem::detail {

/// Gives the direction of a copy between host memory and one device, and the kind of that host memory.
struct CopyPath {
  Side to;
  HostMemory host;
  int device;
};

/// Copies between the host and a device in the fastest way for the kind of host memory. It knows nothing of
/// blocks.
///
/// With a stream, a copy is ordered on that stream. With none, it waits for no earlier work, and is complete
/// on return.
class Copier {
 public:
  Copier(Streams& streams, ScratchAllocator& scratch, int threads)
      : streams_(streams),
        backend_(streams.backend()),
        scratch_(scratch),
        pipeline_(streams, scratch, threads) {}

  TWINMEM_EXPORT void copy(const CopyPath& path, std::span<const Copy> copies, const StreamRef& stream);
  void copy(const CopyPath& path, const Copy& one, const StreamRef& stream) { copy(path, {&one, 1}, stream); }
  /// The box's base addresses 0 and 1 are `to` and `from`.
  void copy_box(const CopyPath& path, const BoxCopy& box, void* to, void* from, const StreamRef& stream);

  /// Moves `bytes` through pinned buffers, a chunk at a time, and is complete on return. For each chunk,
  /// `on_host` copies between a buffer and host memory, and `on_device` queues the device's copy.
  TWINMEM_EXPORT void copy_in_chunks(Side to, int device, std::size_t bytes,
                                     const std::function<void(Range, std::byte*)>& on_host,
                                     const std::function<void(Range, std::byte*, NativeStream)>& on_device);

  /// Returns true if the host memory at `address` is pageable, so that a copy of it blocks even with a
  /// stream.
  bool is_pageable(HostMemory known, const void* address) const {
    if (known != HostMemory::Unknown) return known == HostMemory::Pageable;
    return backend_.memory().locate(address).type == MemoryType::Pageable;
  }
  /// Returns true if a pageable copy of that size gets several threads, and so is faster than the driver's. A
  /// device that uses the host's page tables copies pageable memory in place, which no staging beats.
  bool is_faster_than_driver(std::size_t bytes) const {
    return !backend_.traits().uses_host_page_tables && pipeline_.threads_for(bytes) > 1;
  }

  /// Uploads small values, which are read before the call returns. The host does not wait for the stream.
  void upload_values(int device, std::span<const Copy> values, const StreamRef& stream);

  /// Queues one copy with the driver. It never waits for the stream first, so it can be captured.
  TWINMEM_EXPORT void memcpy_async(const Copy& copy, NativeStream stream);

  /// Calls `work` with a stream of `device`. That is `stream` if it belongs to the device. Otherwise the call
  /// waits for `stream`, uses a stream of twinmem's own, and waits for the work.
  template <class Work>
  void run_on_device(int device, const StreamRef& stream, const Work& work) {
    if (stream && streams_.device_of(stream) == device) [[likely]] {
      streams_.note_used(device);
      work(stream.native);
      return;
    }
    if (stream) streams_.wait(stream);
    NativeStream own = streams_.internal(InternalStream::Blocking, device).native;
    try {
      work(own);
      backend_.streams().synchronize(own);
    } catch (...) {
      wait_after_failure(device);
      throw;
    }
  }

  /// Waits for the device and ignores its errors, since the caller may free the memory once it has seen a
  /// failure.
  TWINMEM_EXPORT void wait_after_failure(int device) noexcept;

 private:
  void copy_unpinned(const CopyPath& path, const Copy& copy, const StreamRef& stream);
  void copy_staged(const CopyPath& path, std::span<const Copy> copies, const StreamRef& stream);
  void copy_box_staged(const CopyPath& path, const BoxCopy& box, void* to, void* from,
                       const StreamRef& stream);

  Streams& streams_;
  Backend& backend_;
  ScratchAllocator& scratch_;
  Pipeline pipeline_;
};

}  // namespace twinmem::detail
