#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <twinmem/config.hpp>
#include <twinmem/export.hpp>
#include <twinmem/mpi/bound_exchange.hpp>
#include <twinmem/mpi/field.hpp>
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
  Forward,     ///< copies owners into their ghosts
  ReverseSum,  ///< adds ghosts into their owners; the ghosts keep their values
  ReverseMin,
  ReverseMax,
  SharedSum  ///< `IndexPlan` only: every sharer of a node gets the same sum, bit for bit
};

/// These options apply to one exchange. The ranks agree on the depth and the operation.
struct ExchangeOptions {
  std::optional<int> depth = {};             ///< not for an `IndexPlan`; by default every ghost layer
  Stream stream = {};                        ///< packing follows its earlier work; with none, all device work
  Operation operation = Operation::Forward;  ///< by default ghosts are filled
};

/// These options apply to a plan, a sum or a migration.
struct PlanOptions {
  std::optional<Transport> transport = {};  ///< by default the setting's
  /// An exchange throws after waiting this long for a peer. By default it waits for ever. Making, rebuilding
  /// and binding a plan are collective calls that always wait for every rank.
  std::optional<std::chrono::duration<double>> timeout = {};
};

/// Stands for an exchange in flight. Until it ends, leave alone the values that it receives into. If it is
/// unfinished, its destructor ends it; during unwinding or after `MPI_Finalize` it is abandoned instead. Once
/// it has failed, every later call throws.
class TWINMEM_HANDLE TWINMEM_EXPORT Exchange {
 public:
  /// Makes an exchange that has already ended.
  Exchange() = default;
  Exchange(Exchange&& other) noexcept;
  Exchange& operator=(Exchange&& other) noexcept;
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  /// Lets MPI move this and every other message along. Returns true once `end` would not wait for a peer.
  bool progress();

  /// Blocks for MPI, then puts the unpacking on the stream; with no stream, completes it.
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

  /// Does `begin` and then `Exchange::end`. It blocks for earlier work on the stream and for the peers.
  void exchange(std::span<const Field> fields, const ExchangeOptions& options = {});
  void exchange(std::initializer_list<Field> fields, const ExchangeOptions& options = {}) {
    exchange(std::span<const Field>(fields), options);
  }

  /// Packs after earlier work on the stream, and posts every message. The first call with given types, depth
  /// and operation, and the first after a rebuild, waits to compare them with every peer's. A bad field
  /// throws `Error` or `InvalidPointer` before anything is sent. Throws `Error` if a peer has failed, or has
  /// other types, depth or operation.
  [[nodiscard]] Exchange begin(std::span<const Field> fields, const ExchangeOptions& options = {});
  [[nodiscard]] Exchange begin(std::initializer_list<Field> fields, const ExchangeOptions& options = {}) {
    return begin(std::span<const Field>(fields), options);
  }

  /// Fixes an exchange of these fields, at these addresses, and does all that may block. The options' stream
  /// is not used. The call is collective. If the ranks differ, or any fails, it throws on all of them and the
  /// plan is as it was.
  [[nodiscard]] BoundExchange bind(std::span<const Field> fields, const ExchangeOptions& options = {});
  [[nodiscard]] BoundExchange bind(std::initializer_list<Field> fields, const ExchangeOptions& options = {}) {
    return bind(std::span<const Field>(fields), options);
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
