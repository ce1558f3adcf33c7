#pragma once

#include <cstddef>
#include <span>

#include "registry/record.hpp"
#include "streams/streams.hpp"
#include "transfer/pipeline.hpp"

namespace twinmem::detail {

/// A crossing between host memory and one device.
struct Route {
  Side to;
  HostMemory host;
  int device;
};

/// Picks the fastest way across for the memory at hand. It knows nothing of blocks.
///
/// With a stream, a copy is ordered on it. With none, it is ordered after nothing and complete on return.
class Copier {
 public:
  Copier(Streams& streams, ScratchSource& scratch, int threads)
      : streams_(streams),
        backend_(streams.backend()),
        scratch_(scratch),
        pipeline_(streams, scratch, threads) {}

  void copy(const Route& route, std::span<const Copy> copies, const StreamRef& stream);
  /// Bases 0 and 1 are `to` and `from`.
  void copy_box(const Route& route, const BoxCopy& box, void* to, void* from, const StreamRef& stream);

  /// Whether a pageable copy of that size gets several threads, and so beats the driver's. A device that uses
  /// the host's page tables copies pageable memory in place, which no staging beats.
  bool speeds_up(std::size_t bytes) const {
    return !backend_.traits().uses_host_page_tables && pipeline_.threads_for(bytes) > 1;
  }

  /// Uploads small values, which are read at once. The host does not wait for the stream.
  void put(int device, std::span<const Copy> values, const StreamRef& stream);

  /// One engine copy that never waits for the stream first, as a captured one must not.
  void copy_plainly(const Copy& copy, NativeStream stream);

  /// Gives `work` a stream on which kernels reach `device`'s memory.
  template <class Work>
  void on_device(int device, const StreamRef& stream, const Work& work) {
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
      drain(device);
      throw;
    }
  }

 private:
  /// After a failure: the caller takes the work for over, and may free what it uses.
  void drain(int device) noexcept;
  void copy_unpinned(const Route& route, const Copy& copy, const StreamRef& stream);
  void stage(const Route& route, std::span<const Copy> copies, const StreamRef& stream);
  void stage_box(const Route& route, const BoxCopy& box, void* to, void* from, const StreamRef& stream);

  Streams& streams_;
  Backend& backend_;
  ScratchSource& scratch_;
  Pipeline pipeline_;
};

}  // namespace twinmem::detail
