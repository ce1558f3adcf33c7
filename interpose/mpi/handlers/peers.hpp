// These functions ask a communicator which ranks a collective call exchanges data with.
#pragma once

#include <vector>

#include "mpi/handlers/arguments.hpp"

namespace twinmem::interpose {

/// Describes this rank's role in a collective call.
struct Role {
  int rank = 0;
  int peers = 0;  ///< This is the size of the communicator, or of an inter-communicator's remote group.
  bool has_root_side = true;  ///< In a call that has no root, this is true on every rank.
  bool has_non_root_side =
      true;  ///< The rank exchanges data with the root. In an inter-communicator, the root's group does not.
};

Role role_in(const Arguments& arguments);

struct Degrees {
  int in = 0;
  int out = 0;
};

/// Returns the numbers of this rank's neighbours, which are zero for a communicator with no topology.
Degrees degrees_of(MPI_Comm comm);

/// Lists a rank's neighbours in the order of the parts of a buffer. Any may be `MPI_PROC_NULL`.
struct Neighbours {
  std::vector<int> sources;
  std::vector<int> destinations;
};

Neighbours neighbours_of(MPI_Comm comm);

}  // namespace twinmem::interpose
