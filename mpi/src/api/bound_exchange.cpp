#include <twinmem/mpi/bound_exchange.hpp>

#include <utility>

#include "exchange/bound_state.hpp"

namespace twinmem::mpi {

BoundExchange::BoundExchange(std::shared_ptr<detail::BoundState> state) noexcept : state_(std::move(state)) {}

BoundExchange& BoundExchange::operator=(BoundExchange&& other) noexcept {
  BoundExchange taken(std::move(other));
  std::swap(state_, taken.state_);
  return *this;
}

BoundExchange::~BoundExchange() {
  if (!state_) return;
  if (detail::in_forked_child()) {
    // The state belongs to the parent process.
    static_cast<void>(new (std::nothrow) auto(std::move(state_)));
  } else {
    state_->release("the bound exchange has been destroyed");
    state_->disown_results();
  }
}

detail::BoundState& BoundExchange::state() const {
  if (!state_) throw Error("twinmem: this BoundExchange is empty, or has been moved from");
  return *state_;
}

void BoundExchange::start(Stream stream) { state().run({.start = true, .finish = false}, stream); }

void BoundExchange::finish(Stream stream) { state().run({.start = false, .finish = true}, stream); }

void BoundExchange::enqueue(Stream stream) { state().run({.start = true, .finish = true}, stream); }

void BoundExchange::check() { state().check_thoroughly("BoundExchange::check"); }

}  // namespace twinmem::mpi
