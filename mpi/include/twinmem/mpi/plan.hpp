// Declares `Plan`, the base of all halo plans, and `Exchange`, which represents an exchange in flight.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <twinmem/config.hpp>
#include <twinmem/export.hpp>
#include <twinmem/mpi/bound_exchange.hpp>
#include <twinmem/mpi/field.hpp>
#include <twinmem/mpi/reduction.hpp>
#include <twinmem/mpi/routes.hpp>
#include <twinmem/stream.hpp>

namespace twinmem::mpi {

namespace detail {
class PlanState;
struct PlainExchange;
struct Binding;
}  // namespace detail

/// Says what an exchange does. All but `Forward` need elements made of `float`, `double` or integers of 32 or
/// 64 bits, and give every owner of a value the same bits. Complex numbers have no min or max.
enum class Operation : std::uint8_t {
  Forward,     ///< Each ghost gets the value of its owner.
  ReverseSum,  ///< Ghosts are added into their owners, and keep their own values.
  ReverseMin,  ///< Each owner gets the minimum of its own value and its ghosts' values.
  ReverseMax,  ///< Each owner gets the maximum of its own value and its ghosts' values.
  SharedSum    ///< Every sharer of a node gets the same sum. Only an `IndexPlan` supports this.
};

/// Holds the options of one exchange. All ranks must give the same depth, operation and axes.
struct ExchangeOptions {
  /// `depth` ghost layers are exchanged, which by default is all of them. An `IndexPlan` takes no depth.
  std::optional<int> depth = {};
  /// Packing follows the earlier work on `stream`. With no stream, it follows all device work.
  Stream stream = {};
  /// `operation` says what the exchange does. By default it fills the ghosts.
  Operation operation = Operation::Forward;
  /// An axis that is false here has a depth of zero, as suits one sweep of a dimensionally split scheme.
  std::array<bool, 3> axes = {true, true, true};
};

/// Holds the options of a plan, an allreduce or a migration.
struct PlanOptions {
  /// `transport` carries the device fields. The default is `Config::transport`.
  std::optional<Transport> transport = {};
  /// An exchange throws after waiting this long for a peer. By default it waits for ever. Making, rebuilding
  /// and binding a plan are collective calls that always wait for every rank.
  std::optional<std::chrono::duration<double>> timeout = {};
};

/// Represents an exchange in flight. Until it ends, do not touch the values that it receives into. The
/// destructor ends an unfinished exchange, but abandons it during stack unwinding or after `MPI_Finalize`.
/// Once an exchange has failed, every later call throws.
class TWINMEM_HANDLE TWINMEM_EXPORT Exchange {
 public:
  /// Makes an exchange that has already ended.
  Exchange() = default;
  Exchange(Exchange&& other) noexcept;
  Exchange& operator=(Exchange&& other) noexcept;
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  /// Lets MPI make progress on all messages, without blocking. Returns true once `end` would not wait for a
  /// peer.
  bool progress();

  /// Blocks for MPI, and then enqueues the unpacking on the stream. With no stream, the unpacking is complete
  /// when the call returns. Throws `Error` if a peer has failed, or if the plan's timeout has passed.
  void end();

 private:
  friend class Plan;
  Exchange(std::shared_ptr<detail::PlanState> plan, detail::PlainExchange& pending);

  std::shared_ptr<detail::PlanState> plan_;
  detail::PlainExchange* pending_ = nullptr;
  int exceptions_ = 0;
};

/// This is the base of `HaloPlan`, `PatchPlan` and `IndexPlan`. A plan holds geometry and buffers on the
/// device that was current when it was made, and is tied to no field. One thread uses it at a time. Making
/// one and exchanging are collective and ordered; destroying one never waits for a peer.
class TWINMEM_EXPORT Plan {
 public:
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// Exchanges the halos of `fields` with the given `options`, as `begin` followed by `Exchange::end` would.
  /// The call blocks for earlier work on the stream and for the peers.
  void exchange(std::span<const Field> fields, const ExchangeOptions& options = {});
  void exchange(std::initializer_list<Field> fields, const ExchangeOptions& options = {}) {
    exchange(std::span<const Field>(fields), options);
  }

  /// Packs `fields` after the earlier work on `options.stream`, posts every message, and returns the exchange
  /// in flight. The first call with given types, depth and operation, and the first after a rebuild, waits to
  /// compare those with every peer's. A bad field throws `Error` or `InvalidPointer` before anything is sent.
  /// Throws `Error` if a peer has failed, or has other types, depth or operation.
  [[nodiscard]] Exchange begin(std::span<const Field> fields, const ExchangeOptions& options = {});
  [[nodiscard]] Exchange begin(std::initializer_list<Field> fields, const ExchangeOptions& options = {}) {
    return begin(std::span<const Field>(fields), options);
  }

  /// Returns an exchange of `fields` at their present addresses, with the depth, operation and axes of
  /// `options`. The stream of `options` is ignored. The call is collective, and does all the setup that may
  /// block. If the ranks differ, or any of them fails, it throws on every rank and leaves the plan unchanged.
  [[nodiscard]] BoundExchange bind(std::span<const Field> fields, const ExchangeOptions& options = {});
  [[nodiscard]] BoundExchange bind(std::initializer_list<Field> fields, const ExchangeOptions& options = {}) {
    return bind(std::span<const Field>(fields), options);
  }

  /// Returns one result for each of `reductions`, with the same bits on every rank. The call is collective,
  /// and blocks for earlier work on `stream` and for all ranks. If the ranks differ, or any of them has a bad
  /// field, it throws on every rank and leaves the plan working.
  std::vector<double> reduce(std::span<const Reduction> reductions, Stream stream = {});
  std::vector<double> reduce(std::initializer_list<Reduction> reductions, Stream stream = {}) {
    return reduce(std::span<const Reduction>(reductions), stream);
  }

  /// Returns an exchange that, on each run, writes what `reduce` would return for `reductions` to `results`,
  /// which may be on the device or the host. Each run also writes every `FieldIndex`. Only its `start` reads
  /// the fields. The rules of `bind` apply, also to the lifetimes of `results` and of each `FieldIndex`.
  [[nodiscard]] BoundExchange bind_reduce(std::span<const Reduction> reductions, double* results);
  [[nodiscard]] BoundExchange bind_reduce(std::initializer_list<Reduction> reductions, double* results) {
    return bind_reduce(std::span<const Reduction>(reductions), results);
  }

  /// Returns the transport that carries device fields to each peer, and the reason for it.
  Routes routes() const;
  /// Returns `routes` as text, with a line for each peer. After a `bind` that has to block, one more line
  /// says what to change.
  std::string explain() const;

 protected:
  explicit Plan(std::shared_ptr<detail::PlanState> plan) : plan_(std::move(plan)) {}
  Plan(Plan&&) noexcept = default;
  Plan& operator=(Plan&&) noexcept = default;
  ~Plan() = default;

  detail::PlanState& state() const;

 private:
  friend struct detail::Binding;

  std::shared_ptr<detail::PlanState> plan_;
};

}  // namespace twinmem::mpi
