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

/// Specialised, with `static CUstream_st* native(const T&)`, for other libraries' types that stand for a
/// stream.
template <class T>
struct StreamSource {};
}  // namespace detail

/// A cheap handle that owns nothing. Null is "no stream", not CUDA's default stream.
class TWINMEM_EXPORT Stream {
 public:
  /// "No stream": a call that is given it waits for earlier device work, and is complete on return.
  Stream() = default;
  /// From a `cudaStream_t`. Each release on it costs an event, which a `BorrowedStream` avoids.
  Stream(CUstream_st* native) : native_(native) {}
  /// From a `cudaStream_t` that another interface keeps as `void*`.
  template <std::same_as<void> V>
  Stream(V* native) : native_(static_cast<CUstream_st*>(native)) {}
  /// From a Kokkos execution space instance.
  template <class T>
    requires requires(const T& source) { detail::StreamSource<T>::native(source); }
  Stream(const T& source) : native_(detail::StreamSource<T>::native(source)) {}

  /// The `cudaStream_t`.
  CUstream_st* native() const { return native_; }

  /// Waits for the stream's work; with no stream, for all device work. Throws `Error` if that work has
  /// failed, as a kernel, a bound exchange or host work can, or if it is being captured.
  void wait() const;

  /// Runs `host_work` in stream order; with no stream, now, after all device work.
  /// The work calls neither CUDA nor twinmem. On `sim`, this is how a kernel runs. If it throws on a stream,
  /// the next wait for that stream throws `Error`; if no call does, the process ends with status 1.
  void enqueue(std::function<void()> host_work) const;

 private:
  friend class BorrowedStream;
  friend class OwnedStream;
  friend class detail::Streams;

  CUstream_st* native_ = nullptr;
  detail::StreamState* state_ = nullptr;
};

/// A non-blocking stream on the current device. Because twinmem knows its lifetime, allocation and tracked
/// access on it need no events. The destructor waits for its work.
class TWINMEM_EXPORT OwnedStream {
 public:
  /// It starts twinmem if need be. Throws `Error` if the device gives no stream.
  OwnedStream();
  OwnedStream(OwnedStream&& other) noexcept;
  OwnedStream& operator=(OwnedStream&& other) noexcept;
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;
  ~OwnedStream();

  /// A handle, which this object must outlive.
  operator Stream() const& { return handle_; }
  operator Stream() const&& = delete;

  /// The `cudaStream_t`, for your kernels. Do not destroy it.
  CUstream_st* native() const { return handle_.native(); }
  /// As `Stream::wait`.
  void wait() const { handle_.wait(); }
  /// As `Stream::enqueue`.
  void enqueue(std::function<void()> host_work) const { handle_.enqueue(std::move(host_work)); }

 private:
  void close() noexcept;

  std::shared_ptr<detail::StreamState> state_;
  Stream handle_;
};

/// Your own stream, with your promise that it outlives this object. It is then as cheap as an `OwnedStream`.
/// Nothing here blocks, the destructor included, and none of the stream's work need be over by then.
class TWINMEM_EXPORT BorrowedStream {
 public:
  /// Null stays "no stream". The handles of CUDA's default streams work, but gain nothing, since they name
  /// other streams on other threads and devices. Throws `Error` if the backend refuses the handle.
  explicit BorrowedStream(CUstream_st* native);
  BorrowedStream(BorrowedStream&& other) noexcept;
  BorrowedStream& operator=(BorrowedStream&& other) noexcept;
  BorrowedStream(const BorrowedStream&) = delete;
  BorrowedStream& operator=(const BorrowedStream&) = delete;
  ~BorrowedStream();

  /// A handle, which this object must outlive.
  operator Stream() const& { return handle_; }
  operator Stream() const&& = delete;

  /// What it was made from.
  CUstream_st* native() const { return handle_.native(); }
  /// As `Stream::wait`.
  void wait() const { handle_.wait(); }
  /// As `Stream::enqueue`.
  void enqueue(std::function<void()> host_work) const { handle_.enqueue(std::move(host_work)); }

 private:
  void close() noexcept;

  std::shared_ptr<detail::StreamState> state_;
  Stream handle_;
};

}  // namespace twinmem
