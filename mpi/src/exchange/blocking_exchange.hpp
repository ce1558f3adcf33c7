#pragma once

#include <memory>
#include <vector>

#include "exchange/plan_state.hpp"

namespace twinmem::mpi::detail {

/// A bound exchange made of plain ones: `start` is `begin`, and `finish` is `end`. It has a plan of its own,
/// so that it can fail or end and leave the user's alone.
class BlockingExchange final : public BoundState {
 public:
  /// `obstacle` says why it is of this kind, and is a literal.
  BlockingExchange(std::shared_ptr<PlanState> plan, std::span<const Field> fields,
                   std::span<const Operand> operands, std::vector<ExchangeOptions> stages,
                   std::string_view obstacle);

 private:
  void submit(Halves halves, Stream stream, const StreamRef& on) override;
  void check_peers() const override {
    if (!stopped()) plan_->require_working();
  }
  void tell_peers(const Failure& cause) noexcept override;
  void drop_buffers() noexcept override { plan_.reset(); }

  std::shared_ptr<PlanState> plan_;
  std::vector<Field> fields_;
  std::vector<ExchangeOptions> stages_;
  std::string_view obstacle_;
  Position position_;
  PendingExchange* pending_ = nullptr;  // of the last stage
};

}  // namespace twinmem::mpi::detail
