// One core copies pageable memory far more slowly than the bus. These functions cut such a copy into chunks,
// so that several threads each fill one pinned buffer while the device drains another.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "backend/backend.hpp"

namespace twinmem::detail {

inline constexpr std::size_t max_chunk_bytes = 4 * mib;

/// Returns the number of threads for a transfer, which includes the calling thread.
TWINMEM_EXPORT std::size_t threads_for_transfer(std::size_t bytes, int max_threads);
std::size_t chunk_bytes_for_transfer(std::size_t bytes, int max_threads);

/// Describes a transfer that is cut into chunks, each of which passes through a pinned buffer.
struct Chunks {
  std::size_t count;
  std::size_t chunk_bytes;  ///< It is the size of the largest chunk.
  std::size_t total_bytes;
  /// Copies a chunk between the buffer and the user's host memory.
  std::function<void(std::size_t chunk, std::byte* buffer)> on_host;
  /// Queues the copy of a chunk between the buffer and the device.
  std::function<void(std::size_t chunk, std::byte* buffer, NativeStream)> on_device;
};

/// Queues copies between pinned and device memory.
using QueueCopies = std::function<void(std::span<const Copy>, NativeStream)>;

/// Concatenates copies whose destination is `to`, and splits them into chunks.
TWINMEM_EXPORT Chunks chunks_of(Side to, std::span<const Copy> copies, int max_threads, QueueCopies queue);

/// Gives one thread a stream, and two pinned buffers that have an event each. A `slot` is 0 or 1.
class StagingBuffers : public Interface {
 public:
  /// Prepares a new thread for the other calls.
  virtual void start_thread() = 0;
  virtual NativeStream stream() const = 0;
  virtual std::byte* buffer(std::size_t slot) const = 0;
  virtual void record_event(std::size_t slot) = 0;
  /// Returns at once if the event has not been recorded.
  virtual void wait_for_event(std::size_t slot) = 0;
};

/// Runs a transfer to its end, with one thread for each set of buffers. The first set is the calling
/// thread's. It waits for no earlier work on any stream. If it throws, copies may still be queued.
TWINMEM_EXPORT void transfer_chunks(Side to, const Chunks& chunks,
                                    std::span<StagingBuffers* const> buffers_per_thread);

}  // namespace twinmem::detail
