// These helpers run a collective in any of its forms, on any kind of communicator.
#pragma once

#include "mpi_calls/trial.hpp"

#if OMPI_MAJOR_VERSION == 4
#include <mpi-ext.h>
#define PERSISTENT_FORM(name) MPIX_##name##_init
#else
#define PERSISTENT_FORM(name) MPI_##name##_init
#endif

/// Calls MPI_<name>, MPI_<nonblocking> or the persistent form, at random, and completes it.
#define ANY_FORM(trial, name, nonblocking, ...) \
  call_any_form(trial, MPI_##name, MPI_##nonblocking, PERSISTENT_FORM(name), __VA_ARGS__)

namespace twinmem::test {

template <class Blocking, class Nonblocking, class Persistent, class... Arguments>
void call_any_form(Trial& trial, Blocking blocking, Nonblocking nonblocking, Persistent persistent,
                   Arguments... arguments) {
  const int form = trial.shared().between(0, 2);
  MPI_Request request = MPI_REQUEST_NULL;
  if (form == 0) blocking(arguments...);
  if (form == 1) nonblocking(arguments..., &request);
  if (form == 2) persistent(arguments..., MPI_INFO_NULL, &request);
  if (form == 2) MPI_Start(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (form == 2) MPI_Request_free(&request);
}

/// Holds a communicator of all ranks, which may be an inter-communicator between two groups of them.
class AnyCommunicator {
 public:
  explicit AnyCommunicator(Trial& trial, bool may_be_inter = true) {
    is_inter = may_be_inter && trial.shared().one_in(3) && rank_count() > 1;
    const int world_root = trial.shared().between(0, rank_count() - 1);
    const int split = (rank_count() + 2) / 3;
    const bool in_first = own_rank() < split;
    const bool root_is_own = !is_inter || in_first == (world_root < split);
    if (is_inter) comm = inter_communicator(split);
    first_peer = is_inter && in_first ? split : 0;
    peers = !is_inter ? rank_count() : in_first ? rank_count() - split : split;
    is_root = world_root == own_rank();
    is_member = !is_inter || !root_is_own;
    root = is_member ? world_root - first_peer : is_root ? MPI_ROOT : MPI_PROC_NULL;
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  MPI_Comm comm = MPI_COMM_WORLD;
  bool is_inter;
  int peers;
  int first_peer;  ///< This is the rank of peer 0 in `MPI_COMM_WORLD`.
  int root;
  bool is_root;
  bool is_member;  ///< This rank exchanges data with the root.
                   // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  static MPI_Comm inter_communicator(int split) {
    static MPI_Comm made = MPI_COMM_NULL;
    if (made != MPI_COMM_NULL) return made;
    MPI_Comm group = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, own_rank() < split ? 0 : 1, 0, &group);
    MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, own_rank() < split ? split : 0, 0, &made);
    MPI_Comm_free(&group);
    return made;
  }
};

/// Returns an address that no process can use, for a buffer that does not matter on this rank.
inline void* garbage_address() {
  return reinterpret_cast<void*>(0x7000);
}  // NOLINT(performance-no-int-to-ptr)

}  // namespace twinmem::test
