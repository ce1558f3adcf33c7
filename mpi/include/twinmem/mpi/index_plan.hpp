// Declares `IndexPlan`, the halo exchange for an unstructured mesh, and the four ways to describe which
// entries it exchanges.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <twinmem/mpi/indices.hpp>
#include <twinmem/mpi/plan.hpp>

namespace twinmem::mpi {

/// Lists entries of this rank's arrays, in the order in which they are sent to or received from `rank`.
struct IndexList {
  int rank;  ///< `rank` is a rank of the plan's communicator.
  /// `indices` may be on the host or the device. The plan copies the indices.
  std::span<const Index> indices;
};

/// Describes an exchange in which each rank lists the entries that it sends and the entries that it receives
/// into. No entry may be both received and sent, unless all listed entries are shared nodes, which each
/// sharing rank sends to every other sharing rank.
struct SendsAndReceives {
  std::size_t size;                 ///< Counts the entries of each array on this rank.
  std::vector<IndexList> sends;     ///< `sends` has a list for each rank that this rank sends to.
  std::vector<IndexList> receives;  ///< `receives` has a list for each rank that this rank receives from.
};

/// Describes an exchange by its send lists alone. Received entries are stored after the `owned` entries, in
/// the order of the senders' ranks.
struct SendsOnly {
  std::size_t owned;             ///< Counts the entries that this rank has before any arrive.
  std::vector<IndexList> sends;  ///< `sends` has a list for each rank that this rank sends to.
};

/// Describes an exchange by a global id for each entry. This rank owns the first `owned` entries, and the
/// rest are its ghosts.
struct GhostIds {
  /// `ids` may be on the host or the device. The plan copies the ids.
  std::span<const GlobalId> ids;
  std::size_t owned;  ///< Counts the entries that this rank owns.
};

/// Describes an exchange by a global id for each entry. Entries with the same id are one shared node, for
/// `Operation::SharedSum`.
struct SharedIds {
  std::span<const GlobalId> ids;  ///< `ids` may be on the host or the device.
};

/// Exchanges halos on an unstructured mesh. A field has one axis of `size()` entries.
class TWINMEM_EXPORT IndexPlan : public Plan {
 public:
  /// Makes a plan on `comm` from this rank's send and receive `lists`. `options` selects the transport and
  /// the timeout. Each constructor is collective. It throws `Error` on every rank if an index or a rank is
  /// out of range, if the ranks' lists or ids do not match, or if an entry that is not a shared node is both
  /// received and sent.
  IndexPlan(MPI_Comm comm, const SendsAndReceives& lists, const PlanOptions& options = {});
  /// Makes a plan on `comm` from this rank's send `lists`, and discovers what this rank receives.
  IndexPlan(MPI_Comm comm, const SendsOnly& lists, const PlanOptions& options = {});
  /// Makes a plan on `comm` that fills each ghost in `ids` from the rank that owns the same id.
  IndexPlan(MPI_Comm comm, const GhostIds& ids, const PlanOptions& options = {});
  /// Makes a plan on `comm` that sums the entries which have the same id in `ids`.
  IndexPlan(MPI_Comm comm, const SharedIds& ids, const PlanOptions& options = {});

  /// Rebuilds the plan for a new mesh, from any argument that a constructor takes. The plan keeps the
  /// communicator, the buffers and what is known of each peer. The call is collective, and no exchange may be
  /// in flight. If the call throws, it throws on every rank and leaves the plan unchanged.
  void rebuild(const SendsAndReceives& lists);
  void rebuild(const SendsOnly& lists);
  void rebuild(const GhostIds& ids);
  void rebuild(const SharedIds& ids);

  /// Returns the number of entries in a field, including the received entries.
  std::size_t size() const;

  /// Returns the send lists that are not empty, sorted by rank, in host memory. The lists are valid until the
  /// next `rebuild`.
  std::vector<IndexList> sends() const;
  /// Returns the receive lists that are not empty, sorted by rank, in host memory. The lists are valid until
  /// the next `rebuild`.
  std::vector<IndexList> receives() const;

  /// Exchanges `ids`, which has an id for each entry, on the device, and checks that every ghost has its
  /// owner's id. The call is collective, and throws on every rank if a ghost is wrong.
  void self_test(std::span<const GlobalId> ids);
};

}  // namespace twinmem::mpi
