#include "exchange/bound_state.hpp"

#include <fmt/core.h>

#include <utility>

#include <twinmem/error.hpp>

namespace twinmem::mpi::detail {

std::string_view Halves::name() const {
  if (start && finish) return "BoundExchange::enqueue";
  return start ? "BoundExchange::start" : "BoundExchange::finish";
}

void Position::require_ready_for(Halves halves) const {
  if (started && halves.start) throw Error("twinmem: a bound exchange was started again before its finish");
  if (!started && !halves.start)
    throw Error("twinmem: finish was called on a bound exchange that has had no start");
}

void Position::advance(Halves halves, const StreamRef& stream) {
  started = !halves.finish;
  // A finish on another stream must not wait for the work that is meant to overlap the exchange.
  started ? trail.mark(stream) : trail.mark_loosely(stream);
}

BoundState::BoundState(int rank, int device, std::span<const Operand> fields) : rank_(rank), device_(device) {
  holds_ = hold(fields);
}

void BoundState::run(Halves halves, Stream stream) {
  check(halves.name());
  try {
    require_mpi(halves.name());
    const StreamRef on = resolve_capturable(stream, halves.name());
    if (on && device_of(on) != device_) {
      throw Error(fmt::format("twinmem: {}: the stream is not on device {}, where the exchange was bound",
                              halves.name(), device_));
    }
    submit(halves, stream, on);
    refusal_.reset();
  } catch (...) {
    refusal_ = Failure::of_current_exception(rank_);
    throw;
  }
}

void BoundState::check(std::string_view operation) {
  if (in_forked_child()) throw Error("twinmem: a bound exchange cannot be used in a forked process");
  check_peers();
  if (!stopped_) {
    try {
      for (const auto& held : holds_) held->require_in_place(operation);
      return;
    } catch (...) {
      stop(Failure::of_current_exception(rank_));
    }
  }
  const std::string text = fmt::format("twinmem: {}", stopped_->cause());
  if (stopped_->kind == Failure::Kind::InvalidPointer) throw InvalidPointer(text);
  throw Error(text);
}

void BoundState::check_thoroughly(std::string_view operation) {
  if (!in_forked_child() && !stopped_) enquire();
  check(operation);
}

void BoundState::stop(const Failure& cause) noexcept {
  if (stopped_) return;
  stopped_ = cause;
  holds_.clear();
  tell_peers(refusal_.value_or(cause));
}

void BoundState::release(std::string_view reason) noexcept {
  stop(reason);
  drop_buffers();
}

}  // namespace twinmem::mpi::detail
