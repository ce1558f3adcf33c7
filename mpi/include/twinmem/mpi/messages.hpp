// Declares stream-ordered point-to-point messages for host and device buffers, and `select_device`, which
// gives each rank a GPU.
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

/// Assigns the ranks of `comm` on each node to the node's devices in round-robin order, and returns this
/// rank's device number. That device becomes current on this thread, and on every thread that chooses no
/// device itself. The call is collective.
TWINMEM_EXPORT int select_device(MPI_Comm comm);

/// Represents a message in flight. The destructor completes an unfinished message, but abandons it during
/// stack unwinding or after `MPI_Finalize`. The stream must outlive the request, and so must the host buffer
/// of an abandoned send. Once a request has failed, every later call throws the same error.
class TWINMEM_HANDLE TWINMEM_EXPORT Request {
 public:
  /// Makes a request that is already finished.
  Request();
  /// Wraps `message`. Call `isend` or `irecv` instead of this constructor.
  explicit Request(std::unique_ptr<detail::Message> message);
  Request(Request&& other) noexcept;
  Request& operator=(Request&& other) noexcept;
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request();

  /// Blocks until MPI has finished the message, enqueues the upload of the received bytes on the stream, and
  /// returns MPI's status. If the request has no stream, the upload completes before the call returns. Throws
  /// `Error` if MPI fails.
  MPI_Status wait();
  /// Does what `wait` does if MPI has finished the message, and otherwise returns nothing.
  std::optional<MPI_Status> test();

 private:
  std::unique_ptr<detail::Message> message_;
};

/// Starts a send, with the arguments of `MPI_Isend`. The data travels as one ordinary message, so the
/// receiver may use plain MPI. The send follows earlier work on `stream`, and is posted before the call
/// returns. Device memory may have any datatype, which a kernel packs. Throws `InvalidPointer` if the buffer
/// starts in a block and runs past its end, and `Error` if MPI fails.
[[nodiscard]] TWINMEM_EXPORT Request isend(const void* buffer, std::size_t count, MPI_Datatype type, int to,
                                           int tag, MPI_Comm comm, Stream stream = {});
/// Starts a receive, with the arguments of `MPI_Irecv`. The rules and the errors of `isend` apply. Do not
/// touch the buffer until `Request::wait` has returned and the stream has run the work that `wait` enqueued.
[[nodiscard]] TWINMEM_EXPORT Request irecv(void* buffer, std::size_t count, MPI_Datatype type, int from,
                                           int tag, MPI_Comm comm, Stream stream = {});

}  // namespace twinmem::mpi
