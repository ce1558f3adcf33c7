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
  int rank;                        ///< in the plan's communicator
  std::span<const Index> indices;  ///< on the host or the device; copied
};

/// Each rank says what it sends and where it puts what it receives. Arrays have `size` entries. No entry is
/// both received and sent, unless all listed entries are shared nodes, which each sharer sends to every
/// other.
struct SendsAndReceives {
  std::size_t size;                 ///< of each array on this rank
  std::vector<IndexList> sends;     ///< to each peer
  std::vector<IndexList> receives;  ///< from each peer
};

/// Only senders know. What arrives goes behind the `owned` entries, in the order of the senders' ranks.
struct SendsOnly {
  std::size_t owned;             ///< the entries that this rank has before any arrive
  std::vector<IndexList> sends;  ///< to each peer
};

/// An id for each entry, on the host or the device. The first `owned` are this rank's, the rest its ghosts.
struct GhostIds {
  std::span<const GlobalId> ids;  ///< read only while the plan is made
  std::size_t owned;              ///< how many are this rank's
};

/// An id for each entry. Entries with the same id are one node, for `Operation::SharedSum`.
struct SharedIds {
  std::span<const GlobalId> ids;  ///< on the host or the device
};

/// Halo exchange on an unstructured mesh. A field is one axis of `size()` entries.
class TWINMEM_EXPORT IndexPlan : public Plan {
 public:
  /// Each form is collective, and throws `Error` on every rank if an index or a rank is out of range, if the
  /// ranks' lists or ids do not fit together, or if an entry is both received and sent, other than as a
  /// shared node.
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

  /// The lists to send that are not empty, by rank, on the host. They hold until the next rebuild.
  std::vector<IndexList> sends() const;
  /// As `sends`, for what arrives.
  std::vector<IndexList> receives() const;

  /// Exchanges `ids`, one for each entry, on the device and checks that every ghost has its owner's.
  /// Collective; throws on every rank if one is wrong.
  void self_test(std::span<const GlobalId> ids);
};

}  // namespace twinmem::mpi
