// Every rank runs every test. Use EXPECT, not ASSERT: a rank that leaves early would keep the others waiting.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include <twinmem/mpi.hpp>

#include "support/support.hpp"

namespace twinmem::test {

int world_rank();
int world_size();
inline int rank_after(int steps) { return (world_rank() + steps + world_size()) % world_size(); }
/// The rank that makes the mistake.
inline bool odd_one_out() { return world_rank() == world_size() - 1; }

/// Those that can work here. NCCL is slow to start, so it has runs to itself, in which `TEST_NCCL` is set.
std::vector<Transport> transports();
/// After a `bind`.
bool binding_blocks(const mpi::Plan& plan);
/// Returns true if plain exchanges reach any peer through that transport.
bool uses(const mpi::Plan& plan, mpi::Route::Kind transport);
/// Returns a route of the plan's latest `bind` through that transport, if it has one.
std::optional<mpi::Route> bound_route(const mpi::Plan& plan, mpi::Route::Kind transport);

class Cartesian {
 public:
  Cartesian(const std::vector<int>& sizes, const std::vector<int>& periodic);
  Cartesian(const Cartesian&) = delete;
  Cartesian& operator=(const Cartesian&) = delete;
  ~Cartesian();

  operator MPI_Comm() const { return comm_; }
  std::array<int, 3> coordinates() const;

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
};

inline Cartesian ring() { return {{world_size()}, {1}}; }

/// The sends and receives that reach MPI while it lives, as seen through PMPI.
class Wiretap {
 public:
  struct Message {
    bool is_send;
    MemoryType memory;
    std::size_t bytes;
    int peer;
    int tag;
    MPI_Comm comm;
    int device;  ///< that was current
  };

  Wiretap();
  Wiretap(const Wiretap&) = delete;
  Wiretap& operator=(const Wiretap&) = delete;
  ~Wiretap();

  const std::vector<Message>& messages() const { return messages_; }
  std::size_t sends() const;
  bool saw_device_memory() const;

 private:
  std::vector<Message> messages_;
};

/// While it lives, each rank passes for a node of its own, with a GPU of its own: MPI gives it a processor
/// name of its own, and `MPI_Comm_split` leaves it alone.
class SeparateNodes {
 public:
  SeparateNodes();
  SeparateNodes(const SeparateNodes&) = delete;
  SeparateNodes& operator=(const SeparateNodes&) = delete;
  ~SeparateNodes();
};

/// While it lives, each send of 4 KiB or more takes that much longer.
class SlowSends {
 public:
  explicit SlowSends(std::chrono::milliseconds delay);
  SlowSends(const SlowSends&) = delete;
  SlowSends& operator=(const SlowSends&) = delete;
  ~SlowSends();
};

/// Returns the number of collective calls that this thread has made through MPI while it ran `work`.
int count_collectives(const std::function<void()>& work);

/// Duplicates that have been made, less those that have been freed.
int live_communicators();
/// Collective. The ranks free the communicators of destroyed plans when they next make one, which this does.
void free_unused_communicators();

/// Makes this rank's next send one byte longer. Its buffer must have room.
void lengthen_next_send();

/// Makes this thread's next receive look unfinished for that long, as on a slow network.
void slow_next_receive(std::chrono::milliseconds duration);

/// Flips a bit of this rank's next send, which must be from writable host memory.
void damage_next_send();

template <class T>
Array<T> on_the_device(const std::vector<T>& values) {
  Array<T> array(values.size(), {.kind = AllocKind::Device});
  copy(array.data(), values.data(), values.size());
  return array;
}

template <class T>
std::vector<T> values_of(const Array<T>& array) {
  std::vector<T> values(array.size());
  copy(values.data(), array.data(), values.size());
  return values;
}

}  // namespace twinmem::test
