// Declares `Redistribution`, which copies fields between two decompositions of one domain.
#pragma once

#include <mpi.h>

#include <array>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <twinmem/mpi/grid.hpp>
#include <twinmem/mpi/patch_field.hpp>
#include <twinmem/mpi/plan.hpp>

namespace twinmem::mpi {

/// Describes this rank's part of one decomposition.
struct Layout {
  std::vector<Patch> patches;     ///< A rank may have any number of patches, or none.
  std::array<int, 3> ghost = {};  ///< Counts the ghost layers that the array of each patch has.
};

/// Names the source and the target of one field. Each is a `patch_field` if its layout has several patches,
/// and is ignored if it has none. The two need the same element type, components and centring, and may differ
/// in side, strides and the order of their axes.
struct FieldCopy {
  Field from;  ///< `from` has an array for each source patch, and is only read.
  Field to;    ///< `to` has an array for each target patch.
};

/// Copies cells from one set of patches to another, as in a transpose, a gather, a scatter or a restart. A
/// target cell that no source covers is left alone, and ghosts are neither read nor written. A
/// redistribution uses the device that was current when it was made, and one thread at a time may use it.
///
/// All calls but `routes` and `explain` are collective. Bad arguments on any rank throw on all ranks, and
/// leave the arrays unchanged.
class TWINMEM_EXPORT Redistribution {
 public:
  /// Plans the copy from this rank's patches `from` to its patches `to`, among the ranks of `comm`. Source
  /// patches must not overlap, but target patches may. A patch may reach across a periodic edge of `domain`,
  /// whose ghosts and corners are ignored. `options` selects the transport and the timeout.
  Redistribution(MPI_Comm comm, const Domain& domain, const Layout& from, const Layout& to,
                 const PlanOptions& options = {});
  Redistribution(Redistribution&& other) noexcept = default;
  Redistribution& operator=(Redistribution&& other) noexcept = default;
  Redistribution(const Redistribution&) = delete;
  Redistribution& operator=(const Redistribution&) = delete;
  ~Redistribution() = default;

  /// Copies `fields` after the earlier work on `stream`. The call blocks for the other ranks. The targets are
  /// complete, also on the host, once the stream has passed the call. With no stream, they are complete on
  /// return. Until then, the host must not change a source. A target may not overlap a source or another
  /// target in memory.
  void copy(std::span<const FieldCopy> fields, Stream stream = {});
  void copy(std::initializer_list<FieldCopy> fields, Stream stream = {}) {
    copy(std::span<const FieldCopy>(fields), stream);
  }

  /// Returns an exchange that copies `fields` at their present addresses, for as long as this redistribution
  /// lives. Only its `start` reads the sources, so a `finish` on another stream can download the targets
  /// while the first stream goes on to change the sources.
  [[nodiscard]] BoundExchange bind(std::span<const FieldCopy> fields);
  [[nodiscard]] BoundExchange bind(std::initializer_list<FieldCopy> fields) {
    return bind(std::span<const FieldCopy>(fields));
  }

  /// Returns the transport that carries device fields to each peer, and the reason for it.
  Routes routes() const;
  /// Returns `routes` as text, with a line for each peer.
  std::string explain() const;

 private:
  detail::PlanState& state() const;

  std::shared_ptr<detail::PlanState> plan_;
};

}  // namespace twinmem::mpi
