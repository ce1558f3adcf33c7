#include <twinmem/mpi/plan.hpp>

#include <exception>
#include <utility>

#include "base/warnings.hpp"
#include "exchanger.hpp"

namespace twinmem::mpi {

Exchange::Exchange(std::shared_ptr<detail::Exchanger> exchanger, detail::Flight& flight)
    : exchanger_(std::move(exchanger)), flight_(&flight), exceptions_(std::uncaught_exceptions()) {}

Exchange::Exchange(Exchange&& other) noexcept
    : exchanger_(std::move(other.exchanger_)), flight_(other.flight_), exceptions_(other.exceptions_) {}

Exchange& Exchange::operator=(Exchange&& other) noexcept {
  Exchange taken(std::move(other));
  std::swap(exchanger_, taken.exchanger_);
  std::swap(flight_, taken.flight_);
  std::swap(exceptions_, taken.exceptions_);
  return *this;
}

Exchange::~Exchange() {
  if (flight_ == nullptr || !exchanger_ || detail::in_forked_child()) return;
  if (std::uncaught_exceptions() > exceptions_ || !detail::mpi_running()) {
    exchanger_->abandon(*flight_);
  } else {
    detail::or_warn("ending an exchange in its destructor", [&] { end(); });
  }
}

// An exchange that has failed has no flight, and keeps its plan, which knows the cause.

bool Exchange::progress() {
  if (!exchanger_) return true;
  if (flight_ == nullptr) exchanger_->require_working();
  detail::Flight* const flight = std::exchange(flight_, nullptr);
  const bool arrived = exchanger_->progress(*flight);
  flight_ = flight;
  return arrived;
}

void Exchange::end() {
  if (!exchanger_) return;
  if (flight_ == nullptr) exchanger_->require_working();
  exchanger_->end(*std::exchange(flight_, nullptr));
  exchanger_.reset();
}

detail::Exchanger& Plan::exchanger() const {
  if (!exchanger_) throw Error("twinmem: this plan has been moved from");
  return *exchanger_;
}

void Plan::note_refusal() const noexcept {
  if (exchanger_) exchanger_->note_refusal();
}

void Plan::exchange(std::span<const Field> fields, const ExchangeOptions& options) {
  exchanger().end(exchanger().begin(fields, options, true));
}

Exchange Plan::begin(std::span<const Field> fields, const ExchangeOptions& options) {
  return {exchanger_, exchanger().begin(fields, options, false)};
}

std::string Plan::explain() const { return exchanger().explain(); }

}  // namespace twinmem::mpi
