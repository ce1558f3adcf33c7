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

/// Moves particles, or any entries of arrays, between ranks. Arrivals fill the places of those that leave, so
/// the order changes, in the same way for every field and on every run. It uses the device that was current
/// when it was made, and one thread uses it at a time.
///
/// All calls but `routes` and `explain` are collective. Bad arguments on any rank throw on all, and leave the
/// arrays as they were.
class TWINMEM_EXPORT Migration {
 public:
  /// Makes a migration between the ranks of any communicator.
  explicit Migration(MPI_Comm comm, const PlanOptions& options = {});
  Migration(Migration&& other) noexcept = default;
  Migration& operator=(Migration&& other) noexcept = default;
  Migration(const Migration&) = delete;
  Migration& operator=(const Migration&) = delete;
  ~Migration() = default;

  /// Entry i goes to `ranks[i]`, stays if that is this rank, and is dropped if it is -1. `ranks` is on the
  /// host or the device. Blocks for earlier work on the stream and for the other ranks, and gives the new
  /// count.
  std::size_t prepare(const int* ranks, std::size_t count, Stream stream = {});

  /// Names this rank's boxes, which may be any number, and overlap no others by more than rounding. Every
  /// rank learns them all.
  void set_boxes(const ParticleSpace& space, std::span<const Bounds> mine);

  /// After `set_boxes`, each entry goes to the rank whose box holds it. Positions are wrapped in place on
  /// periodic axes, and must then be moved like any field. They are all `float` or all `double`, with one
  /// number for each axis: in a field each, or together in one. It blocks as the other `prepare` does.
  std::size_t prepare(std::span<const Field> positions, std::size_t count, Stream stream = {});
  std::size_t prepare(std::initializer_list<Field> positions, std::size_t count, Stream stream = {}) {
    return prepare(std::span<const Field>(positions), count, stream);
  }

  /// Does what was prepared, in place. Each array has room for the larger of the two counts. It may be called
  /// again for more fields. Blocks for MPI, then puts the unpacking on the stream; with no stream, completes
  /// it.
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
