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
#include <twinmem/stream.hpp>

namespace twinmem::mpi {

namespace detail {
class PlanState;
class PendingExchange;
struct Binding;
}  // namespace detail

/// What an exchange does. All but `Forward` need elements made of `float`, `double` or integers of 32 or 64
/// bits, and give every owner of a value the same bits. Complex numbers have no min or max.
enum class Operation : std::uint8_t {
  Forward,     ///< copies owners into their ghosts
  ReverseSum,  ///< adds ghosts into their owners; the ghosts keep their values
  ReverseMin,
  ReverseMax,
  SharedSum  ///< `IndexPlan` only: every sharer of a node gets the same sum, bit for bit
};

/// For one exchange. The ranks agree on the depth and the operation.
struct ExchangeOptions {
  std::optional<int> depth = {};             ///< not for an `IndexPlan`; by default every ghost layer
  Stream stream = {};                        ///< packing follows its earlier work; with none, all device work
  Operation operation = Operation::Forward;  ///< by default ghosts are filled
};

/// For a plan, a sum or a migration.
struct PlanOptions {
  std::optional<Transport> transport = {};  ///< by default the setting's
  /// How long an exchange waits for a peer before it throws; by default for ever.
  std::optional<std::chrono::duration<double>> timeout = {};
};

/// An exchange in flight. Until it ends, leave alone the values that it receives into. If it is unfinished,
/// its destructor ends it; during unwinding or after `MPI_Finalize` it is abandoned instead. Once it has
/// failed, every later call throws.
class TWINMEM_HANDLE TWINMEM_EXPORT Exchange {
 public:
  /// It has ended.
  Exchange() = default;
  Exchange(Exchange&& other) noexcept;
  Exchange& operator=(Exchange&& other) noexcept;
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  /// Lets MPI move this and every other message along. True once `end` would not wait for a peer.
  bool progress();

  /// Blocks for MPI, then puts the unpacking on the stream; with no stream, completes it.
  void end();

 private:
  friend class Plan;
  Exchange(std::shared_ptr<detail::PlanState> plan, detail::PendingExchange& pending);

  std::shared_ptr<detail::PlanState> plan_;
  detail::PendingExchange* pending_ = nullptr;
  int exceptions_ = 0;
};

/// What `HaloPlan`, `PatchPlan` and `IndexPlan` share. A plan holds geometry and buffers on the device that
/// was current when it was made, and is tied to no field. One thread uses it at a time. Making one and
/// exchanging are collective and ordered; destroying one never waits for a peer.
class TWINMEM_EXPORT Plan {
 public:
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// `begin`, and then `Exchange::end`. It blocks for earlier work on the stream and for the peers.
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
  /// is not used. Collective; if the ranks differ, or any fails, it throws on all of them and the plan is as
  /// it was.
  [[nodiscard]] BoundExchange bind(std::span<const Field> fields, const ExchangeOptions& options = {});
  [[nodiscard]] BoundExchange bind(std::initializer_list<Field> fields, const ExchangeOptions& options = {}) {
    return bind(std::span<const Field>(fields), options);
  }

  /// A line for each peer: how device fields reach it, and why. After a `bind` that has to block, one more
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
