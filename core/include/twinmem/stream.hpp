// Declares the stream handle that twinmem's calls take, and the two classes that tell twinmem how long a
// stream lives.
#pragma once

#include <concepts>
#include <functional>
#include <memory>

#include <twinmem/export.hpp>

struct CUstream_st;

namespace twinmem {

namespace detail {
class StreamState;
class Streams;

/// Converts another library's stream type to a `cudaStream_t`. A specialisation defines `static CUstream_st*
/// native(const T&)`.
template <class T>
struct StreamSource {};
}  // namespace detail

/// Refers to a stream without owning it, and is cheap to copy. A null handle or a literal 0 means "no
/// stream", and not CUDA's default stream. For that stream, pass `cudaStreamLegacy` or `cudaStreamPerThread`.
class TWINMEM_EXPORT Stream {
 public:
  /// Makes the "no stream" handle. A copy, fill or exchange that is given this handle waits for earlier
  /// device work, and is complete when it returns.
  Stream() = default;
  /// Refers to the `cudaStream_t` `native`. Each release on such a stream records an event, which a
  /// `BorrowedStream` avoids.
  Stream(CUstream_st* native) : native_(native) {}
  /// Refers to `native`, a `cudaStream_t` that another interface stores as `void*`.
  template <std::same_as<void> V>
  Stream(V* native) : native_(static_cast<CUstream_st*>(native)) {}
  /// Refers to the stream of `source`, which is a Kokkos execution space instance.
  template <class T>
    requires requires(const T& source) { detail::StreamSource<T>::native(source); }
  Stream(const T& source) : native_(detail::StreamSource<T>::native(source)) {}

  /// Returns the `cudaStream_t`, or null for "no stream".
  CUstream_st* native() const { return native_; }

  /// Blocks until the stream's work has finished, or all device work if there is no stream. Throws `Error` if
  /// the stream is being captured, or if a kernel, a bound exchange or host work on it has failed.
  void wait() const;

  /// Runs `host_work` on the host in stream order, as `cudaLaunchHostFunc` does. With no stream, the call
  /// waits for the device and then runs the work itself. The work must call neither CUDA nor twinmem. On the
  /// `sim` backend, such work stands in for a kernel.
  ///
  /// Throws `Error` if `host_work` is empty, or if the stream is in a CUDA capture of your own. If the work
  /// throws on a stream, the next wait for that stream throws `Error`. If no call ever reports that failure,
  /// the process ends with status 1.
  void enqueue(std::function<void()> host_work) const;

 private:
  friend class StreamBase;
  friend class detail::Streams;

  CUstream_st* native_ = nullptr;
  detail::StreamState* state_ = nullptr;
};

/// Provides what `OwnedStream` and `BorrowedStream` have in common. twinmem knows the lifetime of such a
/// stream, so allocation and tracked access on it need no events.
class TWINMEM_EXPORT StreamBase {
 public:
  StreamBase(const StreamBase&) = delete;
  StreamBase& operator=(const StreamBase&) = delete;

  /// Returns a handle to the stream. This object must outlive the handle.
  operator Stream() const& { return handle_; }
  operator Stream() const&& = delete;

  /// Returns the `cudaStream_t`, for launching your kernels. Do not destroy it while this object lives.
  CUstream_st* native() const { return handle_.native(); }
  /// Blocks until the stream's work has finished. The call throws as `Stream::wait` does.
  void wait() const { handle_.wait(); }
  /// Runs `host_work` on the host in stream order, under the rules of `Stream::enqueue`.
  void enqueue(std::function<void()> host_work) const { handle_.enqueue(std::move(host_work)); }

 protected:
  /// Takes over `state`, which is null if `native` is no stream or one of CUDA's default streams.
  explicit StreamBase(std::shared_ptr<detail::StreamState> state, CUstream_st* native = nullptr);
  StreamBase(StreamBase&& other) noexcept;
  StreamBase& operator=(StreamBase&& other) noexcept;
  ~StreamBase();

 private:
  void close() noexcept;

  std::shared_ptr<detail::StreamState> state_;
  Stream handle_;
};

/// Owns a stream that is created with `cudaStreamNonBlocking`. Its work does not wait for CUDA's default
/// stream, and the default stream does not wait for its work. The destructor waits for the stream's work, and
/// destroys the stream.
class TWINMEM_EXPORT OwnedStream : public StreamBase {
 public:
  /// Creates a stream on the current device, and starts twinmem if it is not running. Throws `Error` if the
  /// device cannot create a stream.
  OwnedStream();
};

/// Wraps a stream of your own, which must outlive this object. Allocation and tracked access on the stream
/// are then as cheap as on an `OwnedStream`. Neither the constructor nor the destructor blocks, and the
/// stream's work may outlast this object.
class TWINMEM_EXPORT BorrowedStream : public StreamBase {
 public:
  /// Wraps the `cudaStream_t` `native`. A null handle stays "no stream". The handles of CUDA's default
  /// streams work but gain nothing, because they mean different streams on other threads and devices. Throws
  /// `Error` if the backend refuses the handle.
  explicit BorrowedStream(CUstream_st* native);
};

}  // namespace twinmem
