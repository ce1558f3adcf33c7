#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "comm/communicator.hpp"

namespace twinmem::mpi::detail {

/// Sends and receives that have been posted, in order, with the peer of each.
class Requests {
 public:
  struct Request {
    MPI_Request handle;  ///< null once it is complete
    int rank;
    int tag;
    bool receives;
  };

  /// After this, posting that many in all allocates nothing.
  void reserve(std::size_t count) { requests_.reserve(count); }
  // A message is under 2 GiB.
  void send(const Communicator& comm, std::span<const std::byte> from, int rank, int tag);
  void receive(const Communicator& comm, std::span<std::byte> into, int rank, int tag);

  std::size_t size() const { return requests_.size(); }
  const Request& operator[](std::size_t index) const { return requests_[index]; }

  /// Whether those from `first` up to `last` are complete. Never blocks. Throws `Error` if one has failed.
  bool test(std::size_t first, std::size_t last);
  bool test() { return test(0, size()); }
  void wait();

  /// Whether MPI may still use the memory of any.
  bool any_unfinished() const noexcept;
  /// Takes over those of `other` that are unfinished.
  void take_unfinished(Requests& other);
  /// Gives up on the receives that nothing has matched. They must still be waited for, or freed.
  void cancel_receives() noexcept;
  /// Leaves those that are unfinished for MPI to dispose of.
  void free() noexcept;
  /// Forgets them, complete or not.
  void clear() noexcept { requests_.clear(); }

 private:
  std::vector<Request> requests_;
};

/// A message that has arrived, and that no receive has matched.
struct Arrival {
  int rank;
  int tag;
  std::size_t bytes;
};

/// Never blocks. The rank and the tag may be MPI's wildcards.
std::optional<Arrival> probe(const Communicator& comm, int rank, int tag);
void receive(const Communicator& comm, const Arrival& arrival, std::span<std::byte> into);

template <class T>
std::span<std::byte> writable_bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace twinmem::mpi::detail
