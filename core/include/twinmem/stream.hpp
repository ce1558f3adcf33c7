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
  Stream() = default;
  Stream(CUstream_st* native) : native_(native) {}
  template <std::same_as<void> V>
  Stream(V* native) : native_(static_cast<CUstream_st*>(native)) {}
  template <class T>
    requires requires(const T& source) { detail::StreamSource<T>::native(source); }
  Stream(const T& source) : native_(detail::StreamSource<T>::native(source)) {}

  CUstream_st* native() const { return native_; }

  /// Waits for the stream's work; with no stream, for all device work.
  void wait() const;

  /// Runs `host_work` in stream order; with no stream, now, after all device work.
  /// The work calls neither CUDA nor twinmem. On `sim`, this is how a kernel runs.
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
  OwnedStream();
  OwnedStream(OwnedStream&& other) noexcept;
  OwnedStream& operator=(OwnedStream&& other) noexcept;
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;
  ~OwnedStream();

  operator Stream() const& { return handle_; }
  operator Stream() const&& = delete;

  CUstream_st* native() const { return handle_.native(); }
  void wait() const { handle_.wait(); }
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

  operator Stream() const& { return handle_; }
  operator Stream() const&& = delete;

  CUstream_st* native() const { return handle_.native(); }
  void wait() const { handle_.wait(); }
  void enqueue(std::function<void()> host_work) const { handle_.enqueue(std::move(host_work)); }

 private:
  void close() noexcept;

  std::shared_ptr<detail::StreamState> state_;
  Stream handle_;
};

}  // namespace twinmem
