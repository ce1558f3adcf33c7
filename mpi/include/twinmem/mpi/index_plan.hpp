#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <twinmem/mpi/indices.hpp>
#include <twinmem/mpi/plan.hpp>

namespace twinmem::mpi {

/// Entries of this rank's arrays, in the order in which they travel to or from `rank`.
struct IndexList {
  int rank;
  std::span<const Index> indices;  ///< on the host or the device; copied
};

/// Each rank says what it sends and where it puts what it receives. Arrays have `size` entries.
struct SendsAndReceives {
  std::size_t size;
  std::vector<IndexList> sends;
  std::vector<IndexList> receives;
};

/// Only senders know. What arrives goes behind the `owned` entries, in the order of the senders' ranks.
struct SendsOnly {
  std::size_t owned;
  std::vector<IndexList> sends;
};

/// An id for each entry, on the host or the device. The first `owned` are this rank's, the rest its ghosts.
struct GhostIds {
  std::span<const GlobalId> ids;
  std::size_t owned;
};

/// An id for each entry. Entries with the same id are one node, for `Operation::SharedSum`.
struct SharedIds {
  std::span<const GlobalId> ids;
};

/// Halo exchange on an unstructured mesh. A field is one axis of `size()` entries.
class TWINMEM_EXPORT IndexPlan : public Plan {
 public:
  IndexPlan(MPI_Comm comm, const SendsAndReceives& lists, const PlanOptions& options = {});
  IndexPlan(MPI_Comm comm, const SendsOnly& lists, const PlanOptions& options = {});
  IndexPlan(MPI_Comm comm, const GhostIds& ids, const PlanOptions& options = {});
  IndexPlan(MPI_Comm comm, const SharedIds& ids, const PlanOptions& options = {});

  /// For a new mesh, keeping the communicator, the buffers and what is known of each peer. Collective, with
  /// no exchange in flight. If it throws, it does so on every rank and the plan is as it was.
  void rebuild(const SendsAndReceives& lists);
  void rebuild(const SendsOnly& lists);
  void rebuild(const GhostIds& ids);
  void rebuild(const SharedIds& ids);

  /// How many entries a field has, those received included.
  std::size_t size() const;

  /// The lists that are not empty, by rank, on the host. They hold until the next rebuild.
  std::vector<IndexList> sends() const;
  std::vector<IndexList> receives() const;

  /// Exchanges `ids`, one for each entry, on the device and checks that every ghost has its owner's. An entry
  /// that is received and also sent on fails the test. Collective; throws on every rank if one is wrong.
  void self_test(std::span<const GlobalId> ids);
};

}  // namespace twinmem::mpi
