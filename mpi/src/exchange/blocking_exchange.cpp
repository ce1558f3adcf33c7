#include "exchange/blocking_exchange.hpp"

#include <fmt/core.h>

#include <twinmem/error.hpp>
#include <utility>

namespace twinmem::mpi::detail {

BlockingExchange::BlockingExchange(std::shared_ptr<PlanState> plan, std::span<const Field> fields,
                                   std::span<const Operand> operands, std::vector<ExchangeOptions> stages,
                                   std::string_view obstacle)
    : BoundState(plan->comm().rank, plan->device(), operands),
      plan_(std::move(plan)),
      fields_(fields.begin(), fields.end()),
      stages_(std::move(stages)),
      obstacle_(obstacle) {}

void BlockingExchange::submit(Halves halves, Stream stream, const StreamRef& on) {
  if (on.captured)
    throw Error(fmt::format("twinmem: {} cannot be captured, since it blocks: {}", halves.name(), obstacle_));
  position_.require_ready_for(halves);
  position_.trail.follow(on);
  if (halves.start) {
    for (ExchangeOptions& stage : stages_) {
      const bool last = &stage == &stages_.back();
      stage.stream = stream;
      pending_ = &plan_->begin(fields_, stage, !last || halves.finish);
      if (!last) plan_->end(*std::exchange(pending_, nullptr));
    }
  } else {
    pending_->move_to(on);
  }
  if (halves.finish) plan_->end(*std::exchange(pending_, nullptr));
  position_.advance(halves, on);
}

void BlockingExchange::tell_peers(const Failure& cause) noexcept {
  if (pending_ == nullptr) return plan_->retire(cause);
  plan_->fail(cause);
  plan_->abandon(*std::exchange(pending_, nullptr));
}

}  // namespace twinmem::mpi::detail
