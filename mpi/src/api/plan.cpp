#include <twinmem/mpi/plan.hpp>

#include <exception>
#include <utility>

#include "api/complete_or_abandon.hpp"
#include "api/routes.hpp"
#include "exchange/plan_state.hpp"

namespace twinmem::mpi {

Exchange::Exchange(std::shared_ptr<detail::PlanState> plan, detail::PlainExchange& pending)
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
      exceptions_, plan_->has_failed(), [&] { end(); }, [&] { plan_->exchanges().abandon(*pending_); });
}

// An exchange that has failed has a null `pending_`, and keeps its plan, which knows the cause.

bool Exchange::progress() {
  if (!plan_) return true;
  if (pending_ == nullptr) plan_->exchanges().require_working();
  detail::PlainExchange* const pending = std::exchange(pending_, nullptr);
  const bool arrived = plan_->exchanges().test(*pending);
  pending_ = pending;
  return arrived;
}

void Exchange::end() {
  if (!plan_) return;
  if (pending_ == nullptr) plan_->exchanges().require_working();
  plan_->exchanges().end(*std::exchange(pending_, nullptr));
  plan_.reset();
}

detail::PlanState& Plan::state() const {
  if (!plan_) throw Error("twinmem: this plan has been moved from");
  return *plan_;
}

void Plan::exchange(std::span<const Field> fields, const ExchangeOptions& options) {
  state().before_exchange(fields, options);
  state().exchanges().exchange(fields, options);
}

Exchange Plan::begin(std::span<const Field> fields, const ExchangeOptions& options) {
  state().before_exchange(fields, options);
  return {plan_, state().exchanges().begin(fields, options)};
}

Routes Plan::routes() const { return state().routes(); }

std::string Plan::explain() const { return detail::explain(routes()); }

}  // namespace twinmem::mpi
