// Declares `BoundExchange`, an exchange that is set up once and then runs in stream order.
#pragma once

#include <memory>
#include <twinmem/export.hpp>
#include <twinmem/stream.hpp>

namespace twinmem::mpi {

namespace detail {
class BoundState;
}  // namespace detail

/// `Plan::bind`, `Plan::bind_reduce`, `Redistribution::bind` and `bind_allreduce` return this exchange, whose
/// fields are fixed. Its calls only put work on a stream, and can be captured in a `Graph`. Once every rank
/// has started it, it needs nothing more from their threads.
///
/// Ranks start their exchanges in the same order, and finish each after starting it. One thread at a time
/// uses an exchange, its plan and its graphs. With no stream, a call follows all device work and is complete
/// on return.
///
/// If a round fails, its stream goes on with wrong values, and every call that shows the host that stream's
/// results throws `Error` until this object is destroyed.
///
/// On `cpu`, and where a peer is reached through MPI below `MPI_THREAD_MULTIPLE`, the results are the same,
/// but `start` and `finish` block as `begin` and `end` do; `Plan::explain` then says so.
class TWINMEM_HANDLE TWINMEM_EXPORT BoundExchange {
 public:
  /// Makes an empty exchange, whose calls throw `Error`.
  BoundExchange() = default;
  /// Only the library calls this constructor.
  explicit BoundExchange(std::shared_ptr<detail::BoundState> state) noexcept;
  BoundExchange(BoundExchange&& other) noexcept = default;
  BoundExchange& operator=(BoundExchange&& other) noexcept;
  BoundExchange(const BoundExchange&) = delete;
  BoundExchange& operator=(const BoundExchange&) = delete;
  /// Does not wait, and rounds that are queued still complete. If the exchange has been in a CUDA capture of
  /// your own, this waits for the device. If a round gave wrong values and no call has thrown, this prints
  /// the cause and ends the process.
  ~BoundExchange();

  /// Packs the fields after the earlier work on `stream`, and sends them. Until `finish`, do not touch the
  /// values that the exchange receives into. Throws whatever `check` would, and `Error` if the exchange has
  /// already started.
  void start(Stream stream);
  /// Makes `stream` wait for the peers and unpack, so that its later work sees the received values. The
  /// stream need not be the one that `start` was given. Throws whatever `check` would, and `Error` if the
  /// exchange has not started.
  void finish(Stream stream);
  /// Calls `start` and then `finish`, both on `stream`.
  void enqueue(Stream stream);

  /// Never blocks. Throws `Error` if a peer has failed, has been destroyed, or has outlasted the plan's
  /// timeout. twinmem's own waits throw that too, so this is useful after a wait that was made through CUDA.
  /// It also throws once the plan has been rebuilt or destroyed, and `InvalidPointer` once a field's block
  /// has been released or resized.
  void check();

 private:
  detail::BoundState& state() const;

  std::shared_ptr<detail::BoundState> state_;
};

}  // namespace twinmem::mpi
