// Declares `Migration`, which moves particles between ranks.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>

#include <twinmem/mpi/particle_space.hpp>
#include <twinmem/mpi/plan.hpp>

namespace twinmem::mpi {

namespace detail {
class MigrationState;
}  // namespace detail

/// Moves particles, or any entries of arrays, between ranks. Incoming entries take the slots of those that
/// left, so the order changes, in the same way for every field and on every run. A migration uses the device
/// that was current when it was made, and one thread at a time may use it.
///
/// All calls but `routes` and `explain` are collective. Bad arguments on any rank throw on all ranks, and
/// leave the arrays unchanged.
class TWINMEM_EXPORT Migration {
 public:
  /// Makes a migration between the ranks of `comm`. `options` selects the transport and the timeout.
  explicit Migration(MPI_Comm comm, const PlanOptions& options = {});
  Migration(Migration&& other) noexcept = default;
  Migration& operator=(Migration&& other) noexcept = default;
  Migration(const Migration&) = delete;
  Migration& operator=(const Migration&) = delete;
  ~Migration() = default;

  /// Plans the move of this rank's `count` entries, and returns the number that this rank will have after
  /// `move`. Entry i goes to rank `ranks[i]`, stays if that is this rank, and is dropped if it is -1. `ranks`
  /// may be on the host or the device. The call blocks for earlier work on `stream` and for the other ranks.
  std::size_t prepare(const int* ranks, std::size_t count, Stream stream = {});

  /// Gives this rank the boxes `mine` of `space`, for the `prepare` that takes positions. A rank may have any
  /// number of boxes, which must not overlap others by more than rounding. Every rank learns all boxes.
  void set_boxes(const ParticleSpace& space, std::span<const Bounds> mine);

  /// Plans to move each of this rank's `count` entries to the rank whose box contains it, and returns the
  /// number that this rank will have after `move`. Call `set_boxes` first. The call blocks for earlier work
  /// on `stream` and for the other ranks.
  ///
  /// `positions` holds one `float` or one `double` for each axis, either as a field for each axis or as one
  /// field with components. The call wraps the positions in place on periodic axes. You must then pass them
  /// to `move`, like any other field.
  std::size_t prepare(std::span<const Field> positions, std::size_t count, Stream stream = {});
  std::size_t prepare(std::initializer_list<Field> positions, std::size_t count, Stream stream = {}) {
    return prepare(std::span<const Field>(positions), count, stream);
  }

  /// Moves the entries of `fields` in place, as the last `prepare` planned. Each array needs room for the
  /// larger of the old and the new count. You may call `move` again for more fields. The call blocks for MPI,
  /// and then enqueues the unpacking on `stream`. With no stream, the unpacking is complete when the call
  /// returns.
  void move(std::span<const Field> fields, Stream stream = {});
  void move(std::initializer_list<Field> fields, Stream stream = {}) {
    move(std::span<const Field>(fields), stream);
  }

  /// Returns the transport that carries device fields to each peer, and the reason for it.
  Routes routes() const;
  /// Returns `routes` as text, with a line for each peer.
  std::string explain() const;

 private:
  friend struct detail::Binding;

  detail::MigrationState& state() const;

  std::shared_ptr<detail::PlanState> plan_;
  std::shared_ptr<detail::MigrationState> state_;  // It uses the plan, and so is destroyed first.
};

}  // namespace twinmem::mpi
