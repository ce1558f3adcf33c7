#include <fmt/core.h>

#include <twinmem/mpi/allreduce.hpp>
#include <twinmem/mpi/bound_exchange.hpp>
#include <utility>

#include "api/bind.hpp"
#include "api/make_plan.hpp"
#include "pattern/allreduce_pattern.hpp"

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
    static_cast<void>(new (std::nothrow) auto(std::move(state_)));  // it is the parent's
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

BoundExchange Plan::bind(std::span<const Field> fields, const ExchangeOptions& options) {
  return detail::bind(state(), fields, options, detail::Lifetime::WithinPlan, "bind");
}

BoundExchange detail::bind_allreduce(MPI_Comm comm, const Field& values, Reduce reduce,
                                     const PlanOptions& options) {
  constexpr std::string_view name = "bind_allreduce";
  constexpr std::array operations = {Operation::ReverseSum, Operation::ReverseMin, Operation::ReverseMax};
  const auto which = static_cast<std::size_t>(reduce);
  const std::shared_ptr<PlanState> plan = make_plan(comm, options, name, [&](const PlanState& own) {
    if (which >= operations.size()) throw Error(fmt::format("{} is not a Reduce", which));
    return std::make_unique<AllreducePattern>(own.comm().rank, own.comm().size);
  });
  return bind(*plan, {&values, 1}, {.operation = operations.at(which)}, Lifetime::Own, name);
}

}  // namespace twinmem::mpi
