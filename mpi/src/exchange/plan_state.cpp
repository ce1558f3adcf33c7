#include "exchange/plan_state.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "comm/collective.hpp"
#include "comm/keep_for_ever.hpp"

namespace twinmem::mpi::detail {

PlanState::PlanState(std::shared_ptr<OwnedCommunicator> comm, const PlanOptions& options)
    : options_(options),
      mailbox_(std::move(comm), options.timeout),
      terms_(mailbox_),
      device_(device_in_use()),
      router_(mailbox_.comm(), options.transport.value_or(settings().transport), device_, options.timeout),
      schedules_(terms_, router_) {}

PlanState::~PlanState() {
  if (refusal_) mailbox_.fail(*refusal_);
  for (const auto& dependent : dependents_) {
    if (const auto bound = dependent.lock())
      bound->release("the plan of this bound exchange has been destroyed");
  }
}

std::string PlanState::explain() const {
  const std::string links = router_.explain(pattern().peers());
  return obstacle_.empty()
             ? links
             : fmt::format("{}bound exchanges block, and cannot be captured: {}\n", links, obstacle_);
}

void PlanState::add_dependent(const std::shared_ptr<BoundState>& bound) {
  std::erase_if(dependents_, std::mem_fn(&std::weak_ptr<BoundState>::expired));
  dependents_.push_back(bound);
}

void PlanState::retire(Failure cause) noexcept {
  cause.first_missed = mailbox_.exchanges() + 1;
  mailbox_.fail(cause);
}

void PlanState::require_quiet() {
  mailbox_.require_working();
  for (const auto& exchange : exchanges_) {
    if (exchange->active()) throw Error("an exchange is still in flight");
    exchange->wait_until_idle();
  }
}

void PlanState::set_pattern(std::unique_ptr<Pattern> pattern) {
  set_pattern(std::make_shared<Geometry>(std::move(pattern), device_));
}

void PlanState::set_pattern(std::shared_ptr<Geometry> geometry) {
  std::vector<int> peers = geometry->pattern().peers();
  router_.connect(peers);
  // What tells each peer of a failure, or of the plan's end. Links to new peers stay even if this throws, on
  // both ends.
  std::unique_ptr<Farewells> farewells = mailbox_.prepare_peers(peers);
  checkpoint(comm());
  router_.all_quiet();
  mailbox_.set_peers(std::move(farewells));
  terms_.set_peers(std::move(peers));
  schedules_.clear();
  geometry_ = std::move(geometry);
  for (const auto& dependent : dependents_) {
    if (const auto bound = dependent.lock())
      bound->stop("the plan of this bound exchange has been rebuilt; bind again");
  }
}

void PlanState::update_pattern(std::unique_ptr<Pattern> pattern) {
  auto geometry = std::make_shared<Geometry>(std::move(pattern), device_);
  checkpoint(comm());
  if (on_any_rank(comm(), geometry->pattern().peers() != geometry_->pattern().peers()))
    return set_pattern(std::move(geometry));
  router_.all_quiet();
  schedules_.clear();
  geometry_ = std::move(geometry);
}

void PlanState::exchange_collectively(std::span<const Field> fields, const ExchangeOptions& options) {
  on_every_rank_or_none([&] { end(begin(fields, options, true)); });
}

void PlanState::prepare_collectively(std::span<const Field> fields, const ExchangeOptions& options) {
  on_every_rank_or_none([&] { schedule_for(fields, options); });
}

void PlanState::on_every_rank_or_none(const std::function<void()>& work) {
  mailbox_.require_working();
  checkpoint(comm());
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
    mailbox_.fail(Failure::of_current_exception(comm().rank));
  }
  if (!on_any_rank(comm(), failure != nullptr)) return;
  mailbox_.fail(Failure::of(comm().rank, "a collective call failed on another rank"));
  const DeviceScope scope(device_);  // MPI may still hold device buffers
  mailbox_.clear_after_failure();
  if (failure) std::rethrow_exception(failure);
  checkpoint(comm());  // it throws what the rank that failed first has thrown
}

template <class Work>
auto PlanState::telling_peers_of_failure(PendingExchange* exchange, const Work& work) {
  try {
    mailbox_.require_working();
    return work();
  } catch (...) {
    mailbox_.fail(Failure::of_current_exception(comm().rank));
    if (exchange != nullptr) abandon(*exchange);
    throw;
  }
}

bool PlanState::take_roll(std::string_view operation, std::int64_t number,
                          const std::exception_ptr& refusal) {
  // The least of a number's complement gives its greatest.
  const auto call = static_cast<std::int64_t>(std::hash<std::string_view>{}(operation));
  const Mailbox::Ballot own = {refusal ? 0 : 1, options_.timeout ? 0 : 1, call, -1 - call, number,
                               -1 - number};
  const auto vote = [&] {
    return telling_peers_of_failure(nullptr, [&] { return mailbox_.least_of_all(own); });
  };
  const auto [accepted, patient, least_call, most_call, least, most] = vote();
  if (patient == 0)
    vote();  // a rank that has timed out has left its first ballot behind, and casts no second
  if (least_call != -1 - most_call) {
    throw Error(
        fmt::format("twinmem: rank {} has called {}, but another has not; every rank makes every call",
                    comm().rank, operation));
  }
  if (accepted == 0) {
    collectively(comm(), operation, [&] {
      if (refusal) std::rethrow_exception(refusal);
    });
  }
  return least == -1 - most;
}

void PlanState::vet(std::span<const Field> fields, const ExchangeOptions& options) {
  if (!vets_) return;
  require_mpi("an exchange");
  // Peers go first, so that a time-out can name the one that is missing.
  telling_peers_of_failure(nullptr, [&] { return terms_.number_of("a first exchange\n", false); });
  roll_call("an exchange", [&] {
    arguments_.fill(fields, options, pattern(), device_);
    arguments_.terms(pattern());
    return 0;
  });
  vets_ = false;
}

void PlanState::vet_alike(std::string_view operation, std::span<const Field> fields,
                          const ExchangeOptions& options) {
  Terms terms;
  const bool as_agreed = roll_call(operation, [&] {
    arguments_.fill(fields, options, pattern(), device_);
    terms = arguments_.terms(pattern());
    const int moved = terms_.has_changed_sides(terms, arguments_.any_on(Side::Host)) ? 1 + comm().rank : 0;
    return static_cast<std::int64_t>(std::hash<Terms>{}(terms)) ^ moved;
  });
  if (as_agreed) return;
  collectively(comm(), operation, [&] { agree_with_all(comm(), "the fields", terms); });
  terms_.forget();
  schedules_.clear();
}

PendingExchange& PlanState::idle_exchange() {
  PendingExchange* first = nullptr;
  for (const auto& exchange : exchanges_) {
    if (exchange->active()) continue;
    if (first == nullptr) {
      first = exchange.get();
    } else {
      exchange->recycle();
    }
  }
  if (first != nullptr) return *first;
  if (exchanges_.size() == max_exchanges_in_flight) {
    throw Error(fmt::format("twinmem: a plan can have {} exchanges in flight; end some first",
                            max_exchanges_in_flight));
  }
  return *exchanges_.emplace_back(std::make_unique<PendingExchange>(mailbox_, terms_, device_));
}

std::shared_ptr<const Schedule> PlanState::schedule_for(std::span<const Field> fields,
                                                        const ExchangeOptions& options) {
  std::shared_ptr<const Schedule> schedule;
  Terms terms;
  try {
    arguments_.fill(fields, options, pattern(), device_);
    schedule = schedules_.find(arguments_);
    if (!schedule) terms = arguments_.terms(pattern());
  } catch (...) {
    note_refusal();
    throw;
  }
  refusal_.reset();
  if (schedule) return schedule;
  return telling_peers_of_failure(nullptr,
                                  [&] { return schedules_.add(arguments_, std::move(terms), *geometry_); });
}

PendingExchange& PlanState::begin(std::span<const Field> fields, const ExchangeOptions& options,
                                  bool ends_at_once) {
  require_mpi("an exchange");
  mailbox_.require_working();
  PendingExchange* exchange = nullptr;
  try {
    exchange = &idle_exchange();
  } catch (...) {
    note_refusal();
    throw;
  }
  std::shared_ptr<const Schedule> schedule = schedule_for(fields, options);
  telling_peers_of_failure(exchange, [&] { exchange->begin(std::move(schedule), arguments_, ends_at_once); });
  return *exchange;
}

bool PlanState::progress(PendingExchange& exchange) {
  return telling_peers_of_failure(&exchange, [&] {
    require_mpi("progress");
    return exchange.progress();
  });
}

void PlanState::end(PendingExchange& exchange) {
  telling_peers_of_failure(&exchange, [&] {
    require_mpi("the end of an exchange");
    exchange.end();
  });
}

void PlanState::abandon(PendingExchange& exchange) noexcept {
  const auto owner = std::ranges::find(exchanges_, &exchange, &std::unique_ptr<PendingExchange>::get);
  if (exchange.abandon()) keep_for_ever(std::move(*owner));
  exchanges_.erase(owner);
}

}  // namespace twinmem::mpi::detail
