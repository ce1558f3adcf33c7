#include "exchange/plain_exchanges.hpp"

#include <fmt/core.h>

#include "core/runtime.hpp"
#include "exchange/cleanup.hpp"

namespace twinmem::mpi::detail {
namespace {

void free_outgrown_memory(ConnectionContext& context) {
  if (!context.has_outgrown_memory || any_stream_may_wait(false)) return;
  context.has_outgrown_memory = false;
  release_unused(Occasion::PlanChanges);
}

}  // namespace

PlainExchanges::~PlainExchanges() {
  while (!exchanges_.empty()) abandon(exchanges_.front());
}

void PlainExchanges::require_working() const {
  const std::optional<Failure>& failure = monitor_->own_failure();
  if (!failure) return;
  throw Error(fmt::format("twinmem: this plan has failed; make a new one. The cause was on rank {}: {}",
                          failure->rank, failure->cause()));
}

void PlainExchanges::require_idle() {
  require_working();
  for (const PlainExchange& plain : exchanges_) {
    if (plain.exchange->state() != Exchange::State::Idle) throw Error("an exchange is still in flight");
    plain.driver->check_idle(true);
  }
  for (const PlainExchange& plain : exchanges_)
    free_outgrown_memory(plain.exchange->stages().front().context);
}

void PlainExchanges::reset(std::optional<std::vector<int>> new_peers) noexcept {
  schedules_.clear();
  for (const PlainExchange& plain : exchanges_) plain.exchange->stages().front().schedule.reset();
  if (new_peers) signatures_.set_peers(std::move(*new_peers));
}

template <class Work>
auto PlainExchanges::failing_on_error(PlainExchange* plain, const Work& work) {
  try {
    require_working();
    return work();
  } catch (...) {
    monitor_->shut_down(Failure::of_current_exception(monitor_->comm().rank));
    if (plain != nullptr) abandon(*plain);
    throw;
  }
}

PlainExchange& PlainExchanges::idle_exchange() {
  PlainExchange* first = nullptr;
  for (PlainExchange& plain : exchanges_) {
    if (plain.exchange->state() != Exchange::State::Idle) continue;
    if (first == nullptr) {
      first = &plain;
    } else {
      // An exchange that is seldom needed must not keep its peers' outboxes.
      plain.driver->check_idle(false);
    }
  }
  if (first != nullptr) return *first;
  if (exchanges_.size() == max_exchanges_in_flight) {
    throw Error(fmt::format("twinmem: a plan can have {} exchanges in flight; end some first",
                            max_exchanges_in_flight));
  }
  const auto exchange = std::make_shared<Exchange>(monitor_, device_pattern_->device(), ExchangeMode{});
  exchange->stage(0);
  return exchanges_.emplace_back(PlainExchange{exchange, &exchange->make_driver<HostDriver>(&signatures_)});
}

// Later exchanges have ended, so the peers' messages for that old one have arrived.
void PlainExchanges::check_oldest_exchange() const {
  const auto is_about_to_be_too_old = [&](const PlainExchange& plain) {
    return plain.exchange->state() == Exchange::State::Started &&
           signatures_.exchanges() - plain.number == max_exchanges_in_flight;
  };
  if (std::ranges::any_of(exchanges_, is_about_to_be_too_old)) signatures_.look_for_mismatch_with_any_peer();
}

PlainExchange& PlainExchanges::run(const FieldList& fields, const ExchangeOptions& options,
                                   bool also_finish) {
  require_mpi("an exchange");
  require_working();
  PlainExchange* plain = nullptr;
  std::shared_ptr<CheckedCall> call;
  try {
    plain = &idle_exchange();
    call = schedules_.check(fields, options, *device_pattern_);
  } catch (...) {
    latest_refusal_ = Failure::of_current_exception(monitor_->comm().rank);
    throw;
  }
  latest_refusal_.reset();
  failing_on_error(plain, [&] {
    check_oldest_exchange();
    if (!call->schedule) schedules_.complete(*call, device_pattern_, routes_, signatures_);
    const TraceSpan span(runtime().timeline.get(), "halo begin");
    Stage& stage = plain->exchange->stages().front();
    free_outgrown_memory(stage.context);
    plain->number = signatures_.exchanges();
    stage.context.tag = signatures_.take_tag(call->schedule->signature_number);
    plain->stream = call->arguments.stream;
    plain->exchange->prepare(stage, call->schedule, {call, &call->arguments});
    plain->exchange->run({.start = true, .finish = also_finish}, plain->stream);
  });
  return *plain;
}

bool PlainExchanges::test(PlainExchange& plain) {
  return failing_on_error(&plain, [&] {
    require_mpi("progress");
    return plain.driver->test();
  });
}

void PlainExchanges::end(PlainExchange& plain) {
  failing_on_error(&plain, [&] {
    require_mpi("the end of an exchange");
    plain.exchange->run({.start = false, .finish = true}, plain.stream);
  });
}

void PlainExchanges::abandon(PlainExchange& plain) noexcept {
  plain.exchange->stop(Failure::of(monitor_->comm().rank, "the exchange was abandoned"));
  if (!plain.exchange->try_release({.may_call_mpi = mpi_running()})) release_later(plain.exchange);
  std::erase_if(exchanges_, [gone = &plain](const PlainExchange& one) { return &one == gone; });
}

void PlainExchanges::exchange_in_collective(const FieldList& fields, const ExchangeOptions& options) {
  monitor_->set_joins_agreement(true);  // A failure ends the plan's life, so nothing resets this after one.
  failing_on_error(nullptr, [&] { run(fields, options, true); });
  monitor_->set_joins_agreement(false);
}

void PlainExchanges::check_arguments(std::span<const Field> fields, const ExchangeOptions& options) {
  schedules_.check({fields}, options, *device_pattern_);
}

void PlainExchanges::exchange_on_all_ranks(Collective& collective, const FieldList& fields,
                                           const ExchangeOptions& options) {
  const std::vector<ExchangeOptions> stages = device_pattern_->pattern().stages(options);
  compare_fields(collective, *schedules_.check(fields, stages.front(), *device_pattern_));
  for (const ExchangeOptions& stage : stages) exchange_in_collective(fields, stage);
}

void PlainExchanges::compare_fields(Collective& collective, const CheckedCall& call) {
  const Signature& signature = call.schedule ? call.schedule->signature : call.signature;
  const auto [hash, negated] = hashes_of(signature);
  const auto [types_hash, types_negated] = hashes_of(call.types);
  const bool has_moved = signatures_.has_changed_sides(signature, call.arguments.any_on(Side::Host));
  const Collective::Values least =
      collective.agree({hash, negated, types_hash, types_negated, has_moved ? -1 : 0});
  if (hashes_differ(least[0], least[1])) compare_on_all_ranks(collective, "the fields", signature);
  if (hashes_differ(least[2], least[3])) compare_on_all_ranks(collective, "the fields", call.types);
  if (least[4] == 0) return;
  signatures_.clear();
  schedules_.clear();
}

void PlainExchanges::wait_for_peers() {
  require_mpi("an exchange");
  failing_on_error(nullptr, [&] { signatures_.number_of("a first exchange\n", {}); });
}

}  // namespace twinmem::mpi::detail
