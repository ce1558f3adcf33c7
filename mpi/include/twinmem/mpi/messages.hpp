#pragma once

#include <mpi.h>

#include <cstddef>
#include <memory>
#include <optional>

#include <twinmem/export.hpp>
#include <twinmem/stream.hpp>

namespace twinmem::mpi {

namespace detail {
class Message;
}  // namespace detail

/// Deals the ranks of each node to its devices in turn, and makes this rank's current, on this thread and on
/// every one that chooses no device itself. Collective. Gives the device's number.
TWINMEM_EXPORT int select_device(MPI_Comm comm);

/// A message in flight. If it is unfinished, its destructor completes it; during unwinding or after
/// `MPI_Finalize` it is abandoned instead. Its stream outlives it, and so must the host buffer of an
/// abandoned send. Once it has failed, every later call throws the same error.
class TWINMEM_HANDLE TWINMEM_EXPORT Request {
 public:
  /// It is finished.
  Request();
  /// For `isend` and `irecv`.
  explicit Request(std::unique_ptr<detail::Message> message);
  Request(Request&& other) noexcept;
  Request& operator=(Request&& other) noexcept;
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request();

  /// Blocks for MPI, then puts the upload of the bytes received on the stream; with no stream, completes it.
  MPI_Status wait();
  /// As `wait`, if MPI has finished.
  std::optional<MPI_Status> test();

 private:
  std::unique_ptr<detail::Message> message_;
};

/// MPI's own arguments, and one ordinary message, so the other end may be plain MPI. It follows earlier work
/// on the stream and is posted before the call returns. Device memory needs a contiguous datatype. Throws
/// `InvalidPointer` if the buffer starts in a block and leaves it, and `Error` for MPI's failures.
[[nodiscard]] TWINMEM_EXPORT Request isend(const void* buffer, std::size_t count, MPI_Datatype type, int to,
                                           int tag, MPI_Comm comm, Stream stream = {});
/// As `isend`, for receiving. Leave the buffer alone until `Request::wait`, and then until the stream has
/// passed.
[[nodiscard]] TWINMEM_EXPORT Request irecv(void* buffer, std::size_t count, MPI_Datatype type, int from,
                                           int tag, MPI_Comm comm, Stream stream = {});

}  // namespace twinmem::mpi
