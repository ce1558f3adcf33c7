#include <twinmem/mpi/plan.hpp>

#include <exception>
#include <utility>

#include "api/complete_or_abandon.hpp"
#include "exchange/plan_state.hpp"

namespace twinmem::mpi {

Exchange::Exchange(std::shared_ptr<detail::PlanState> plan, detail::PendingExchange& pending)
    : plan_(std::move(plan)), pending_(&pending), exceptions_(std::uncaught_exceptions()) {}

Exchange::Exchange(Exchange&& other) noexcept
    : plan_(std::move(other.plan_)), pending_(other.pending_), exceptions_(other.exceptions_) {}

Exchange& Exchange::operator=(Exchange&& other) noexcept {
  Exchange taken(std::move(other));
  std::swap(plan_, taken.plan_);
  std::swap(pending_, taken.pending_);
  std::swap(exceptions_, taken.exceptions_);
  return *this;
}

Exchange::~Exchange() {
  if (pending_ == nullptr || !plan_) return;
  detail::complete_or_abandon(
      exceptions_, plan_->failed(), [&] { end(); }, [&] { plan_->abandon(*pending_); });
}

// An exchange that has failed has no pending part, and keeps its plan, which knows the cause.

bool Exchange::progress() {
  if (!plan_) return true;
  if (pending_ == nullptr) plan_->require_working();
  detail::PendingExchange* const pending = std::exchange(pending_, nullptr);
  const bool arrived = plan_->progress(*pending);
  pending_ = pending;
  return arrived;
}

void Exchange::end() {
  if (!plan_) return;
  if (pending_ == nullptr) plan_->require_working();
  plan_->end(*std::exchange(pending_, nullptr));
  plan_.reset();
}

detail::PlanState& Plan::state() const {
  if (!plan_) throw Error("twinmem: this plan has been moved from");
  return *plan_;
}

void Plan::exchange(std::span<const Field> fields, const ExchangeOptions& options) {
  state().vet(fields, options);
  state().end(state().begin(fields, options, true));
}

Exchange Plan::begin(std::span<const Field> fields, const ExchangeOptions& options) {
  state().vet(fields, options);
  return {plan_, state().begin(fields, options, false)};
}

std::string Plan::explain() const { return state().explain(); }

}  // namespace twinmem::mpi
