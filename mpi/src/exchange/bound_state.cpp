#include "exchange/bound_state.hpp"

#include <fmt/core.h>

#include <utility>

#include "core/runtime.hpp"
#include "exchange/cleanup.hpp"
#include "exchange/graph_rounds.hpp"

namespace twinmem::mpi::detail {

BoundState::BoundState(std::shared_ptr<Exchange> exchange, StreamDriver* stream_driver,
                       std::string_view why_it_blocks)
    : exchange_(std::move(exchange)),
      stream_driver_(stream_driver),
      why_it_blocks_(why_it_blocks),
      rank_(exchange_->monitor().comm().rank),
      outcomes_(exchange_->outcomes()),
      pins_(runtime().residency.pin_all(exchange_->arrays())) {}

void BoundState::run(Phases phases, Stream stream) {
  check(phases.name());
  try {
    require_mpi(phases.name());
    submit(phases, runtime().streams.resolve_capturable(stream, phases.name()));
    latest_refusal_.reset();
  } catch (...) {
    latest_refusal_ = Failure::of_current_exception(rank_);
    throw;
  }
}

void BoundState::submit(Phases phases, const StreamRef& stream) {
  if (stream && runtime().streams.device_of(stream) != exchange_->device()) {
    throw Error(fmt::format("twinmem: {}: the stream is not on device {}, where the exchange was bound",
                            phases.name(), exchange_->device()));
  }
  if (!stream.captured) return exchange_->run(phases, stream);
  if (stream_driver_ == nullptr)
    throw Error(
        fmt::format("twinmem: {} cannot be captured, since it blocks: {}", phases.name(), why_it_blocks_));
  Recording::on_this_thread() != nullptr ? capture_in_graph(shared_from_this(), phases, stream)
                                         : stream_driver_->capture_in_programs_graph(phases, stream);
}

void BoundState::check(std::string_view operation) {
  if (in_forked_child()) throw Error("twinmem: a bound exchange cannot be used in a forked process");
  outcomes_->throw_if_failed();  // Rounds that were queued may fail even after the exchange has been stopped.
  if (!stopped_) {
    try {
      for (const auto& held : pins_) held->require_live(operation);
      return;
    } catch (...) {
      stop(Failure::of_current_exception(rank_));
    }
  }
  stopped_->throw_as(fmt::format("twinmem: {}", stopped_->cause()));
}

void BoundState::check_thoroughly(std::string_view operation) {
  if (!in_forked_child() && !stopped_ && stream_driver_ != nullptr) stream_driver_->look_for_failures();
  check(operation);
}

void BoundState::stop(const Failure& cause) noexcept {
  if (stopped_) return;
  stopped_ = cause;
  pins_.clear();
  exchange_->stop(latest_refusal_.value_or(cause));
}

void BoundState::release(std::string_view reason) noexcept {
  stop(reason);
  if (!exchange_) return;
  if (stream_driver_ != nullptr) std::exchange(stream_driver_, nullptr)->set_unowned();
  release_later(std::exchange(exchange_, nullptr));
  release_unused(Occasion::BoundExchangeEnds);
}

}  // namespace twinmem::mpi::detail
