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
  if (!exchanger_) return;
  if (std::uncaught_exceptions() > exceptions_ || !detail::mpi_running()) {
    exchanger_->abandon(*flight_);
  } else {
    detail::or_warn("ending an exchange in its destructor", [&] { end(); });
  }
}

bool Exchange::progress() {
  if (!exchanger_) return true;
  std::shared_ptr<detail::Exchanger> exchanger = std::move(exchanger_);  // a failure ends the exchange
  const bool arrived = exchanger->progress(*flight_);
  exchanger_ = std::move(exchanger);
  return arrived;
}

void Exchange::end() {
  if (exchanger_) std::exchange(exchanger_, nullptr)->end(*flight_);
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
