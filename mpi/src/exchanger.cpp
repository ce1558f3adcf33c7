#include "exchanger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "base/warnings.hpp"
#include "comm/keep_for_ever.hpp"

namespace twinmem::mpi::detail {
namespace {

Operand operand_of(const void* data, const FieldLayout& layout, std::size_t position) {
  try {
    return runtime().mirrors.operand("an exchange", data, layout.span_bytes());
  } catch (const InvalidPointer& error) {
    throw InvalidPointer(fmt::format(
        "{} (field {} should hold {} x {} x {} values with ghosts, of {} component(s))", error.what(),
        position, layout.extents[0], layout.extents[1], layout.extents[2], layout.extents[component_axis]));
  }
}

void require_arithmetic(const FieldLayout& layout, const void* data, std::size_t position) {
  const std::size_t bytes = scalar_bytes(layout.scalar);
  if (bytes == 0) {
    throw Error(
        fmt::format("twinmem: field {}: only float, double and integers of 32 or 64 bits can be reduced; "
                    "pass a structure of them as components",
                    position));
  }
  if (address_of(data) % bytes != 0 ||
      std::ranges::any_of(layout.strides, [&](auto stride) { return stride % bytes != 0; })) {
    throw Error(fmt::format("twinmem: field {}: its address and pitch must be multiples of {} bytes",
                            position, bytes));
  }
}

}  // namespace

void require_field_count(std::size_t count) {
  constexpr std::size_t max_fields = 400;  // leaves room among a launch's bases for a node's other ranks
  if (count > max_fields) {
    throw Error(fmt::format("twinmem: an exchange takes at most {} fields, not {}; use components",
                            max_fields, count));
  }
}

Exchanger::Exchanger(std::shared_ptr<OwnedCommunicator> comm, const PlanOptions& options)
    : mailbox_(std::move(comm), options.timeout),
      terms_(mailbox_),
      device_(runtime().streams.current_device()),
      links_(mailbox_.comm(), options.transport.value_or(runtime().config.transport), device_),
      ipc_(mailbox_.comm(), device_) {}

Exchanger::~Exchanger() {
  if (refusal_) mailbox_.fail(*refusal_);
}

void Exchanger::require_quiet() {
  mailbox_.require_working();
  for (const auto& flight : flights_) {
    if (flight->active()) throw Error("an exchange is still in flight");
    flight->settle(true);
  }
}

void Exchanger::set_pattern(std::unique_ptr<Pattern> pattern) {
  std::vector<int> peers = pattern->peers();
  links_.connect(peers, ipc_);
  std::unique_ptr<Farewells> farewells = mailbox_.prepare_peers(peers);
  checkpoint(comm());
  ipc_.reset();
  mailbox_.set_peers(std::move(farewells));
  terms_.set_peers(std::move(peers));
  programs_.clear();
  pattern_ = std::move(pattern);
}

void Exchanger::exchange_collectively(const Field& field, Operation operation) {
  mailbox_.require_working();
  checkpoint(comm());
  std::exception_ptr failure;
  try {
    end(begin({&field, 1}, {.operation = operation}, true));
  } catch (...) {
    failure = std::current_exception();
    mailbox_.fail(Failure::of_current_exception(comm().rank));
  }
  if (!on_any_rank(comm(), failure != nullptr)) return;
  mailbox_.fail(Failure::of(comm().rank, "its self-test failed on another rank"));
  mailbox_.clear_after_failure();
  if (failure) std::rethrow_exception(failure);
  checkpoint(comm());  // which brings the cause
}

template <class Work>
auto Exchanger::or_fail(Flight* flight, const Work& work) {
  try {
    mailbox_.require_working();
    return work();
  } catch (...) {
    mailbox_.fail(Failure::of_current_exception(comm().rank));
    if (flight != nullptr) abandon(*flight);
    throw;
  }
}

Call Exchanger::prepare(std::span<const Field> fields, const ExchangeOptions& options,
                        const StreamRef& stream) {
  Runtime& runtime = twinmem::detail::runtime();
  const Call call = pattern_->call(options);
  require_field_count(fields.size());
  layouts_.clear();
  operands_.clear();
  for (const Field& field : fields) {
    const std::size_t position = layouts_.size();
    FieldLayout& layout = layouts_.emplace_back(pattern_->layout(field.spec(), position));
    const Operand& operand = operands_.emplace_back(operand_of(field.spec().data, layout, position));
    layout.side = operand.side;
    if (call.operation != Operation::Forward) require_arithmetic(layout, operand.data, position);
    const bool anywhere = operand.target.block && operand.target.block.one_address();
    if (operand.side == Side::Device && ((!anywhere && operand.device != device_) ||
                                         (stream && runtime.streams.device_of(stream) != device_))) {
      throw Error(fmt::format("twinmem: field {} or the stream is not on device {}, where the plan was made",
                              position, device_));
    }
  }
  return call;
}

std::shared_ptr<const Program> Exchanger::compile(const Call& call, Terms terms) {
  constexpr std::size_t max_programs = 128;
  if (programs_.size() == max_programs || terms_.would_start_afresh(terms)) programs_.clear();
  const bool host_fields = std::ranges::count(layouts_, Side::Host, &FieldLayout::side) != 0;
  const std::size_t number = terms_.number_of(terms, host_fields);

  const std::vector<int>& ranks = pattern_->peers();
  const auto local = std::ranges::find_if(ranks, [&](int rank) { return links_.way(rank) == Way::Local; });
  const Recipe recipe = pattern_->recipe(
      call, layouts_,
      local == ranks.end() ? std::nullopt : std::optional<std::size_t>(local - ranks.begin()));

  // Host fields need host buffers. Only IPC differs on the wire, so only there must the other end know.
  std::vector<Program::Peer> peers;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    const Way link = links_.way(ranks[i]);
    Program::Peer& peer =
        peers.emplace_back(Program::Peer{.rank = ranks[i], .way = link, .chunked = link == Way::Staged});
    if (link == Way::Direct && host_fields) peer.way = Way::Staged;
    if (link != Way::Ipc) continue;
    const bool always_staged = !terms_[number].same_side[i] || recipe.out[i].bytes + recipe.in[i].bytes == 0;
    if (always_staged || host_fields) peer.way = Way::Staged;
    peer.chunked = peer.way == Way::Staged;
    peer.tag_offset = host_fields && !always_staged ? 1 : 0;
  }
  return programs_.emplace_back(std::make_shared<const Program>(
      Program::Key{call, layouts_}, std::move(terms), number, std::move(peers), recipe, device_));
}

Flight& Exchanger::idle_flight() {
  Flight* first = nullptr;
  for (const auto& flight : flights_) {
    if (flight->active()) continue;
    if (first == nullptr) {
      first = flight.get();
    } else {
      flight->settle(false);
    }
  }
  if (first != nullptr) return *first;
  if (flights_.size() == max_exchanges_in_flight) {
    throw Error(fmt::format("twinmem: a plan can have {} exchanges in flight; end some first",
                            max_exchanges_in_flight));
  }
  return *flights_.emplace_back(std::make_unique<Flight>(mailbox_, terms_, ipc_, device_));
}

Flight& Exchanger::begin(std::span<const Field> fields, const ExchangeOptions& options, bool ends_at_once) {
  require_mpi("an exchange");
  mailbox_.require_working();
  StreamRef stream;
  Call call = {};
  Flight* flight = nullptr;
  std::shared_ptr<const Program> program;
  Terms terms;
  try {
    stream = runtime().streams.resolve_uncaptured(options.stream, "an exchange");
    call = prepare(fields, options, stream);
    flight = &idle_flight();
    const auto found = std::ranges::find_if(programs_, [&](const auto& known) {
      return known->key().call == call && known->key().fields == layouts_;
    });
    if (found != programs_.end()) {
      program = *found;
    } else {
      terms = describe(call, layouts_) + pattern_->terms(call, layouts_);
      if (const std::optional<std::string> warning = pattern_->take_warning()) warn(*warning);
    }
  } catch (...) {
    note_refusal();
    throw;
  }
  refusal_.reset();
  if (!program) program = or_fail(nullptr, [&] { return compile(call, std::move(terms)); });
  or_fail(flight, [&] { flight->begin(std::move(program), operands_, stream, ends_at_once); });
  return *flight;
}

bool Exchanger::progress(Flight& flight) {
  return or_fail(&flight, [&] {
    require_mpi("progress");
    return flight.progress();
  });
}

void Exchanger::end(Flight& flight) {
  or_fail(&flight, [&] {
    require_mpi("the end of an exchange");
    flight.end();
  });
}

void Exchanger::abandon(Flight& flight) noexcept {
  const auto owner = std::ranges::find(flights_, &flight, &std::unique_ptr<Flight>::get);
  if (flight.abandon()) keep_for_ever(std::move(*owner));
  flights_.erase(owner);
}

}  // namespace twinmem::mpi::detail
