// Streams and events, above the backend's raw handles.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <twinmem/stream.hpp>

#include "base/backend.hpp"
#include "base/locks.hpp"
#include "base/recording.hpp"
#include "base/stream_failures.hpp"
#include "base/stream_ref.hpp"

namespace twinmem::detail {

struct PooledEvent;
class StreamCache;

/// A stream whose lifetime twinmem knows: one of its own, or one that it has borrowed.
class StreamState : public std::enable_shared_from_this<StreamState> {
 public:
  StreamState(NativeStream native, StreamId id, int device) : ref_{native, id, this}, device_(device) {}

  const StreamRef& ref() const { return ref_; }
  int device() const { return device_; }
  /// False once it has been destroyed, or is no longer borrowed.
  bool open() const { return open_; }

  /// Null until the allocator has made one. It is set under the allocator's lock.
  StreamCache* cache() const { return cache_.load(std::memory_order_acquire); }
  void set_cache(StreamCache* cache) { cache_.store(cache, std::memory_order_release); }

 private:
  friend class Streams;

  StreamRef ref_;
  std::atomic<StreamCache*> cache_ = nullptr;
  int device_;
  Mutex<LockRank::Stream> mutex_;  // orders late markers against destruction
  std::atomic<bool> open_ = true;
  // A borrowed stream is not waited for at its end. Its work ends at this marker, or failing that, nobody
  // knows where.
  std::shared_ptr<const PooledEvent> last_marker_;
  bool end_unknown_ = false;
};

/// One of the events that `Streams` keeps for reuse.
struct PooledEvent {
  NativeEvent native;
  int device;
};

/// A point on a stream. Its event is reused once nobody refers to it.
using Marker = std::shared_ptr<const PooledEvent>;

/// The library's own streams on one device.
enum class Service : std::uint8_t { Blocking, WriteBack };

class Streams {
 public:
  explicit Streams(Backend& backend) : backend_(backend) {}
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams();

  Backend& backend() const { return backend_; }

  /// Null unless it is an `OwnedStream` or a `BorrowedStream`.
  static StreamState* state_of(Stream stream) { return stream.state_; }
  bool capturing(Stream stream) const {
    return stream.native_ != nullptr && backend_.capturing(stream.native_);
  }

  /// A foreign stream must not be in a capture, since asking for its id would invalidate the capture.
  StreamRef identify(Stream stream) const {
    StreamId id = no_stream;
    if (stream.state_ != nullptr) {
      id = stream.state_->ref().id;
    } else if (stream.native_ != nullptr) {
      id = backend_.stream_id(stream.native_);
    }
    return {stream.native_, id, stream.state_};
  }
  /// As `identify`, but it throws `Error` for a foreign stream that is being captured.
  StreamRef resolve(Stream stream) const {
    if (stream.state_ == nullptr && stream.native_ != nullptr) refuse_capture(stream.native_, "this call");
    return identify(stream);
  }
  /// Throws `Error` for a stream that is being captured, and for any stream or none inside a `Graph`.
  void refuse_capture(NativeStream stream, std::string_view operation) const;
  StreamRef resolve_uncaptured(Stream stream, std::string_view operation) const {
    refuse_capture(stream.native_, operation);
    return identify(stream);
  }
  /// For work that can be captured. Inside a `Graph` it must be, so any other stream throws `Error`.
  StreamRef resolve_capturable(Stream stream, std::string_view operation) const;
  int current_device() const { return backend_.traits().device_count == 1 ? 0 : backend_.current_device(); }
  int device_of(const StreamRef& stream) const;

  std::shared_ptr<StreamState> create(int device);
  /// The stream's work must be over.
  void destroy(StreamState& stream) noexcept;
  /// Null for a handle that does not always name the same stream.
  std::shared_ptr<StreamState> borrow(NativeStream native);
  /// The end of a borrowed stream. Its work need not be over.
  void let_go(StreamState& stream) noexcept;
  const StreamRef& service(Service service, int device);

  Marker mark(const StreamRef& stream);
  /// Moves a marker that nobody else holds, reusing its event if it can.
  void mark_again(Marker& marker, const StreamRef& stream);
  /// A marker behind the work of an owned or borrowed stream, which may be gone. Null if that work is over.
  Marker mark_if_open(StreamState& stream);

  // These two throw `Error` inside a `Graph`.
  /// Waits for the stream, unless it is being captured; with none, for all device work.
  void wait(const StreamRef& stream);
  /// Waits for the current device and every one that twinmem has used. Others are left without a context.
  void wait_all();
  /// As `wait`, for a call that then shows the results to the host. Throws if they are wrong.
  void wait_for_results(const StreamRef& stream) {
    wait(stream);
    require_right_results(stream);
  }
  /// Throws if work on the stream is known to have given wrong results; with no stream, any work.
  void require_right_results(const StreamRef& stream) {
    if (failures_.any_pending()) [[unlikely]] {
      failures_.check(stream ? backend_.stream_id(stream.native) : any_stream);
    }
  }
  StreamFailures& failures() { return failures_; }

  void note_used(int device) {
    const std::uint64_t bit = std::uint64_t{1} << static_cast<unsigned>(device);
    if ((used_devices_.load(std::memory_order_relaxed) & bit) == 0) used_devices_.fetch_or(bit);
  }
  /// Host work that `Stream::enqueue` has been given, and that has not finished.
  std::atomic<std::size_t>& pending_host_work() { return pending_host_work_; }
  bool any_device_used() const { return used_devices_.load() != 0; }

 private:
  struct PerDevice {
    std::vector<NativeEvent> spare_events;
    std::size_t events = 0;  ///< spare or not
    std::array<std::shared_ptr<StreamState>, 2> services;
  };

  Marker spare_event(int device);
  std::uint64_t devices_with_work() const;

  Backend& backend_;
  std::atomic<std::uint64_t> used_devices_ = 0;
  std::atomic<std::size_t> pending_host_work_ = 0;
  StreamFailures failures_;
  Mutex<LockRank::StreamList> mutex_;
  std::array<PerDevice, max_devices> devices_;
};

}  // namespace twinmem::detail
