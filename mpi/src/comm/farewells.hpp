#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "comm/deferred_close.hpp"
#include "comm/failure.hpp"

namespace twinmem::mpi::detail {

/// The last message that a plan sends to each of its peers: why it failed, or nothing if it was simply
/// destroyed. Every rank sends one and receives one whatever happens, so none stays unmatched, and the
/// communicator can be freed. After the constructor, nothing here allocates.
class Farewells {
 public:
  /// It says nothing, even at its end, unless it has been put in force.
  Farewells(std::shared_ptr<OwnedCommunicator> comm, std::span<const int> peers);
  Farewells(const Farewells&) = delete;
  Farewells& operator=(const Farewells&) = delete;
  ~Farewells();

  /// All ranks change this together.
  void set_in_force(bool in_force) noexcept { in_force_ = in_force; }

  /// Only the first call counts.
  void send(const std::optional<Failure>& failure) noexcept;

  /// Takes in a farewell that `probe` has found.
  void accept(const Arrival& arrival);
  /// Null unless that peer has said that it has failed, and will miss that exchange. Never blocks.
  const Failure* failure_of(int rank, std::uint64_t exchange);
  /// The same, for whichever peer.
  const Failure* any_failure(std::uint64_t exchange);
  bool heard_from_all() const;

 private:
  struct Heard {
    bool arrived = false;
    bool failed = false;
    Failure failure;
  };
  /// What must outlive the requests.
  struct Memory {
    std::shared_ptr<OwnedCommunicator> comm;
    std::optional<Failure> own;
    std::map<int, Heard> peers;
  };

  Communicator comm_;
  std::shared_ptr<Memory> memory_ = std::make_shared<Memory>();
  DeferredClose close_;
  bool in_force_ = false;
  bool sent_ = false;
};

/// Whether one has reached this rank on that communicator, and has not been received.
bool farewell_is_waiting(const Communicator& comm);

}  // namespace twinmem::mpi::detail
