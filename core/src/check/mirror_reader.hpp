#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <mutex>
#include <span>

#include "base/locks.hpp"
#include "transfer/copier.hpp"

namespace twinmem::detail {

/// Brings the bytes of a GPU's mirrors to the host for check mode, through pinned buffers.
class MirrorReader {
 public:
  using Lock = std::unique_lock<Mutex<LockRank::MirrorReader>>;
  /// Receives a range of the mirror, and its bytes.
  using Use = std::function<void(const Range&, const std::byte*)>;

  MirrorReader(Streams& streams, ScratchAllocator& scratch, Copier& copier)
      : streams_(streams), scratch_(scratch), copier_(copier) {}

  Lock lock() { return Lock(mutex_); }

  /// Makes the stream and the buffer that `read_now` needs for a device, since a fault's handler must not.
  void prepare(int device);
  /// Reads what the mirror holds now, and waits for no work of the program's. It needs the lock. Returns
  /// false if the device cannot be used any more, or has not answered within a second.
  bool read_now(int device, const std::byte* mirror, const Range& range, const Use& use) noexcept;

  /// Reads ranges in the order of `stream`, and then calls `done`. With no stream, it is complete on return.
  /// Both functions may run as host functions of a stream.
  void read_in_order(int device, const std::byte* mirror, std::span<const Range> ranges,
                     const StreamRef& stream, const Use& use, std::function<void()> done);

 private:
  struct Device {
    NativeStream stream = nullptr;
    NativeEvent event = nullptr;
    std::byte* buffer = nullptr;
    bool late = false;  // An earlier copy may still be on the stream.
  };

  bool wait_briefly(Device& device) const;

  Streams& streams_;
  ScratchAllocator& scratch_;
  Copier& copier_;
  Mutex<LockRank::MirrorReader> mutex_;
  std::array<Device, max_devices> devices_ = {};
};

}  // namespace twinmem::detail
