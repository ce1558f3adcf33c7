#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "comm/communicator.hpp"

namespace twinmem::mpi::detail {

/// Names a message that a rank is waiting for, or is waiting to have received.
struct Envelope {
  int rank;
  int tag;
};

/// Holds the non-blocking sends and receives that have been posted, in order. Each message is under 2 GiB.
class Requests {
 public:
  /// After this call, posting up to `count` messages allocates nothing.
  void reserve(std::size_t count) { requests_.reserve(count); }
  void send(const Communicator& comm, std::span<const std::byte> from, int rank, int tag);
  /// Posts a send that completes only once its receiver has matched it.
  void send_synchronously(const Communicator& comm, std::span<const std::byte> from, int rank, int tag);
  void receive(const Communicator& comm, std::span<std::byte> into, int rank, int tag);

  std::size_t size() const { return requests_.size(); }

  /// Returns true if the first `count` requests are complete. Throws `Error` if a request has failed.
  bool test(std::size_t count);
  bool test() { return test(size()); }
  /// Tests every request, and appends the envelopes of those that are not complete.
  void list_unfinished(std::vector<Envelope>& envelopes);
  /// Returns true if MPI no longer uses the memory of any request, whether that has succeeded or failed.
  /// Without `may_call_mpi`, it goes by the latest test.
  bool are_over(bool may_call_mpi) noexcept;

  /// Cancels the receives that nothing has matched. They are over once a later test says so.
  void cancel_receives() noexcept;
  /// Cancels the receives, and leaves every unfinished request for MPI to dispose of.
  void free() noexcept;
  /// Forgets the requests, complete or not.
  void clear() noexcept;

 private:
  struct Request {
    MPI_Request handle;  ///< is null once the request is complete
    Envelope envelope;
    bool cancellable;
  };

  MPI_Request* add(int rank, int tag, bool cancellable);

  std::vector<Request> requests_;
  std::size_t complete_ = 0;  // All requests before this index are complete.
};

/// Describes a message that has arrived, and that no receive has matched.
struct Arrival {
  int rank;
  int tag;
  std::size_t bytes;
};

/// Never blocks. The rank and the tag may be MPI's wildcards.
std::optional<Arrival> probe(const Communicator& comm, int rank, int tag);
void receive(const Communicator& comm, const Arrival& arrival, std::span<std::byte> into);
/// Receives the message and drops it, which completes its sender's request.
void discard(const Communicator& comm, const Arrival& arrival) noexcept;

template <class T>
std::span<std::byte> writable_bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace twinmem::mpi::detail
