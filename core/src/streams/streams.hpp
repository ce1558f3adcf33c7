#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <twinmem/stream.hpp>

#include "backend/backend.hpp"
#include "backend/stream_ref.hpp"
#include "base/locks.hpp"
#include "base/protection_bypass.hpp"
#include "streams/event_pool.hpp"
#include "streams/recording.hpp"
#include "streams/stream_failures.hpp"
#include "streams/sync_point.hpp"

namespace twinmem::detail {

class StreamCache;

/// Describes a stream whose lifetime twinmem knows, because twinmem owns it or has borrowed it.
class StreamState : public std::enable_shared_from_this<StreamState> {
 public:
  StreamState(NativeStream native, StreamId id, int device, bool borrowed)
      : ref_{native, id, this}, device_(device), borrowed_(borrowed) {}

  const StreamRef& ref() const { return ref_; }
  int device() const { return device_; }
  bool is_borrowed() const { return borrowed_; }
  /// Returns false once the stream has been destroyed, or is no longer borrowed.
  bool is_open() const { return open_; }
  /// Returns what `query` returns, or false if the stream is not open. The stream stays open meanwhile.
  template <class Query>
  bool if_open(const Query& query) {
    const std::scoped_lock lock(mutex_);
    return open_ && query();
  }

  /// Returns null until the allocator has made a cache for the stream, which it does under its lock.
  StreamCache* cache() const { return cache_.load(std::memory_order_acquire); }
  void set_cache(StreamCache* cache) { cache_.store(cache, std::memory_order_release); }

 private:
  friend class Streams;
  friend class SyncPoint;

  StreamRef ref_;
  std::atomic<StreamCache*> cache_ = nullptr;
  int device_;
  bool borrowed_;
  Mutex<LockRank::Stream> mutex_;  // It keeps the stream open while a lazy `SyncPoint` records its event.
  std::atomic<bool> open_ = true;
  SyncPoint end_;  // This point follows all work of a stream that is no longer open.
};

/// Names the streams that twinmem keeps for its own work on each device.
enum class InternalStream : std::uint8_t { Blocking, WriteBack };

/// Creates streams, identifies the program's streams, and waits for them. The class is thread-safe.
class Streams {
 public:
  explicit Streams(Backend& backend) : backend_(backend), events_(backend) {}
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams();

  Backend& backend() const { return backend_; }
  EventPool& events() { return events_; }
  StreamFailures& failures() { return failures_; }

  /// Returns null unless the stream is an `OwnedStream` or a `BorrowedStream`.
  static StreamState* state_of(Stream stream) { return stream.state_; }
  bool capturing(Stream stream) const {
    return stream.native_ != nullptr && backend_.streams().is_capturing(stream.native_);
  }

  /// A foreign stream must not be in a capture, since asking for its id would invalidate the capture.
  StreamRef identify(Stream stream) const {
    StreamId id = no_stream;
    if (stream.state_ != nullptr) {
      id = stream.state_->ref().id;
    } else if (stream.native_ != nullptr) {
      id = backend_.streams().id_of(stream.native_);
    }
    return {stream.native_, id, stream.state_};
  }
  /// Identifies a stream. Throws `Error` for a foreign stream that is being captured.
  StreamRef resolve(Stream stream) const {
    if (stream.state_ == nullptr && stream.native_ != nullptr) refuse_capture(stream.native_, "this call");
    return identify(stream);
  }
  /// Throws `Error` for a stream that is being captured, and for any stream or none inside a `Graph`.
  TWINMEM_EXPORT void refuse_capture(NativeStream stream, std::string_view operation) const;
  /// Identifies a stream for work that cannot be captured, and throws as `refuse_capture` does.
  StreamRef resolve_uncaptured(Stream stream, std::string_view operation) const {
    refuse_capture(stream.native_, operation);
    return identify(stream);
  }
  /// Identifies a stream for work that can be captured. Inside a `Graph`, it throws `Error` for a stream that
  /// is not being captured.
  TWINMEM_EXPORT StreamRef resolve_capturable(Stream stream, std::string_view operation) const;

  int current_device() const {
    return backend_.traits().device_count == 1 ? 0 : backend_.devices().current();
  }
  int device_of(const StreamRef& stream) const {
    if (stream.state != nullptr) return stream.state->device();
    return backend_.traits().device_count == 1 ? 0 : backend_.streams().device_of(stream.native);
  }

  std::shared_ptr<StreamState> create(int device);
  /// The stream's work must be over.
  void destroy(StreamState& stream) noexcept;
  /// Returns null for the handles of the default streams, which do not always name the same stream.
  std::shared_ptr<StreamState> borrow(NativeStream native);
  /// Stops using a borrowed stream, whose work need not be over.
  void end_borrow(StreamState& stream) noexcept;
  /// Returns the streams that have been created or borrowed, and that something still refers to.
  std::vector<std::shared_ptr<StreamState>> known_streams();
  TWINMEM_EXPORT const StreamRef& internal(InternalStream purpose, int device);

  // These three throw `Error` inside a `Graph`, and for a stream that is being captured.

  /// Waits for the stream or, with no stream, for all device work.
  TWINMEM_EXPORT void wait(const StreamRef& stream);
  /// Waits for the current device and for each device that twinmem has used. Other devices get no context.
  TWINMEM_EXPORT void wait_all();
  /// Waits as `wait` does, for a call that then shows the results to the host. Throws if they are wrong.
  void wait_for_results(const StreamRef& stream) {
    wait(stream);
    throw_if_work_failed(stream);
  }
  /// Throws if work on the stream is known to have given wrong results. With no stream, all work counts.
  /// Every call that shows results makes this call, so it also tells check mode that kernels may have run.
  void throw_if_work_failed(const StreamRef& stream) {
    protect_checked_blocks();
    if (failures_.any_pending()) [[unlikely]] {
      failures_.check(stream ? backend_.streams().id_of(stream.native) : any_stream);
    }
  }

  /// Includes the device in later calls of `wait_all`.
  void note_used(int device) {
    const std::uint64_t bit = std::uint64_t{1} << static_cast<unsigned>(device);
    if ((used_devices_.load(std::memory_order_relaxed) & bit) == 0) used_devices_.fetch_or(bit);
  }
  bool any_device_used() const { return used_devices_.load() != 0; }
  /// Returns the number of host functions that streams have been given and may still run.
  std::atomic<std::size_t>& pending_host_work() { return pending_host_work_; }

 private:
  std::shared_ptr<StreamState> add_known(std::shared_ptr<StreamState> stream);

  Backend& backend_;
  std::atomic<std::uint64_t> used_devices_ = 0;  // It has a bit for each device.
  std::atomic<std::size_t> pending_host_work_ = 0;
  StreamFailures failures_;
  EventPool events_;
  Mutex<LockRank::StreamList> mutex_;
  std::array<std::array<std::shared_ptr<StreamState>, 2>, max_devices> internal_;
  Mutex<LockRank::Leaf> known_mutex_;
  std::vector<std::weak_ptr<StreamState>> known_;
};

}  // namespace twinmem::detail
