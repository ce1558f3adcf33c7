#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include <twinmem/report.hpp>

#include "backend/profiler_api.hpp"
#include "base/box.hpp"

namespace twinmem::detail {

/// Makes the report's own measurements on one device. A subclass supplies the device's calls, from the
/// backend or from the driver in the program's context. Those calls throw if they fail, and invalidate no
/// capture. The class is thread-safe.
class TWINMEM_EXPORT MeasuredDevice : public Interface {
 public:
  MeasuredDevice();
  ~MeasuredDevice() override;

  /// Returns null if the device cannot time the stream.
  virtual std::unique_ptr<StreamTimer> start_timer(NativeStream stream) noexcept = 0;
  /// Returns false while a call that waits for the device could deadlock, or would fail.
  virtual bool may_block() = 0;
  /// Returns a stream that has none of the program's work.
  virtual NativeStream own_stream() = 0;
  virtual void synchronize(NativeStream stream) = 0;

  /// Times a few pinned copies, which takes about 2 ms, and may wait for the device. `may_block` must be
  /// true. Returns nothing if there is no memory for the copies.
  std::optional<LinkReport> measure_link();

  /// Compares the sources of `uploads` with what their targets hold when `stream` reaches this point, and
  /// tells `done` whether every byte is the same. If `blocks`, the call waits for the stream. Otherwise the
  /// sources must be pinned, and the stream calls `done`. Returns false, and does nothing, if the device
  /// cannot make the comparison now.
  bool compare(std::span<const Copy> uploads, NativeStream stream, bool blocks,
               std::function<void(bool same)> done);

 protected:
  /// Returns device or pinned memory, or null if there is no room. Pinned memory is never freed.
  virtual std::byte* allocate(Side side, std::size_t bytes) = 0;
  virtual void free_device_memory(std::byte* memory, std::size_t bytes) noexcept = 0;
  virtual StreamId id_of(NativeStream stream) = 0;
  virtual void copy(const Copy& copy, NativeStream stream) = 0;
  virtual void enqueue(NativeStream stream, std::function<void()> host_work) = 0;

 private:
  class Buffer;

  /// Reserves the pinned buffer for work on one stream. Returns null if it is not available.
  std::byte* take_buffer(StreamId stream);
  double fastest_seconds(const Copy& timed, NativeStream stream);

  std::shared_ptr<Buffer> buffer_;  // Host functions share it, since they may outlive this object.
};

}  // namespace twinmem::detail
