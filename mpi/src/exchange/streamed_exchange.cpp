#include "exchange/streamed_exchange.hpp"

#include <twinmem/error.hpp>

#include "exchange/start_order.hpp"
#include "services/trace.hpp"

namespace twinmem::mpi::detail {

/// The calls that one `Graph` has recorded. At each launch it keeps the books that they would have kept.
class StreamedExchange::InGraph final : public Replayed {
 public:
  InGraph(std::shared_ptr<StreamedExchange> exchange, Halves first)
      : exchange_(std::move(exchange)), first_(first) {
    position_.started = !first.start;
  }

  void capture(Halves halves, const StreamRef& stream) {
    position_.require_ready_for(halves);
    const bool was_whole = std::exchange(whole_, false);
    for (const Operand& field : exchange_->fields_)
      touch_at_each_replay(halves.name(), field, exchange_->access_of(halves));
    position_.trail.follow(stream);
    exchange_->put_on(stream, halves);
    position_.advance(halves, stream);
    rounds_ += halves.start ? 1 : 0;
    whole_ = was_whole;
  }

  void ending(const StreamRef& stream) override {
    if (position_.started) exchange_->gather_on(stream);
  }

  void recorded() override {
    if (!whole_)
      throw Error("twinmem: the work of a Graph cannot be replayed: a call of a bound exchange failed in it");
  }

  void check() override {
    exchange_->check("launch of a Graph");
    require_mpi("the launch of a Graph with a bound exchange");
    exchange_->position_.require_ready_for(first_);
  }

  void before(const StreamRef& stream) override {
    exchange_->position_.trail.follow(stream);
    if (!first_.start) exchange_->gather_on(stream);
    exchange_->count_queued(rounds_);
    counted_ = true;
    exchange_->add_queued_rounds(stream);
  }

  void not_launched() noexcept override {
    if (std::exchange(counted_, false)) exchange_->circuit_->take_back(rounds_);
  }

  void after(const StreamRef& stream) override {
    counted_ = false;
    exchange_->position_.advance({.start = true, .finish = !position_.started}, stream);
  }

 private:
  std::shared_ptr<StreamedExchange> exchange_;
  Halves first_;
  Position position_;
  std::uint64_t rounds_ = 0;
  bool whole_ = true;
  bool counted_ = false;
};

StreamedExchange::StreamedExchange(std::shared_ptr<Circuit> circuit, std::vector<Operand> fields,
                                   bool start_writes, int device)
    : BoundState(circuit->rank(), device, fields),
      attendant_(Attendant::instance()),
      circuit_(std::move(circuit)),
      outcomes_(circuit_->outcomes()),
      fields_(std::move(fields)),
      start_writes_(start_writes) {
  leases_.reserve(fields_.size());
  attendant_.add(circuit_);
}

void StreamedExchange::submit(Halves halves, Stream /*stream*/, const StreamRef& on) {
  if (on.captured) return in_graph() ? capture_in_graph(halves, on) : capture_elsewhere(halves, on);
  position_.require_ready_for(halves);
  if (on) return queue(halves, on);

  const StreamRef own = resolve_uncaptured(circuit_->own_stream(), halves.name());
  wait_for({});
  queue(halves, own);
  wait_for(own);
  require_right_results();
}

void StreamedExchange::queue(Halves halves, const StreamRef& stream) {
  const auto end_leases = [](std::vector<Lease>* leases) { leases->clear(); };
  const std::unique_ptr<std::vector<Lease>, decltype(end_leases)> leases(&leases_, end_leases);
  touch(fields_, access_of(halves), stream, *leases);
  position_.trail.follow(stream);
  try {
    // First, since submitting may block behind the round's own waits, as it does under CUDA_LAUNCH_BLOCKING.
    count_queued(halves.start ? 1 : 0);
    add_queued_rounds(stream);
    put_on(stream, halves);
    position_.advance(halves, stream);
  } catch (...) {
    check_peers();
    halt();  // nobody knows how much of a round is on the stream
    throw;
  }
}

void StreamedExchange::capture_in_graph(Halves halves, const StreamRef& stream) {
  std::shared_ptr<Replayed>& part = graph_part(this);
  if (!part) part = std::make_shared<InGraph>(shared_from_this(), halves);
  // NOLINTNEXTLINE(*-static-cast-downcast): a key has one type of part
  static_cast<InGraph&>(*part).capture(halves, stream);
}

void StreamedExchange::capture_elsewhere(Halves halves, const StreamRef& stream) {
  captured_.require_ready_for(halves);
  for (const Operand& field : fields_) touch_at_each_replay(halves.name(), field, access_of(halves));
  if (!halves.start) captured_.trail.follow(stream);  // an earlier round may belong to another capture
  if (circuit_->care() != Care::None) add_round(outcomes_, FallibleWork::all_rounds, stream);
  circuit_->lose_count();
  attendant_.wake(circuit_->care());
  put_on(stream, halves);
  captured_.advance(halves, stream);
}

void StreamedExchange::put_on(const StreamRef& stream, Halves halves) {
  const TraceSpan span(halves.name(), 0, stream);
  if (circuit_->care() != Care::None) run_unattended(stream);
  Feed feed(stream, halves.start && halves.finish);
  const std::deque<Stage>& stages = circuit_->stages();
  const bool orders_start = halves.start && stream.captured && circuit_->care() != Care::None;
  if (orders_start) follow_previous_start(stream);
  for (const Stage& stage : stages) {
    if (halves.start) stage.start(feed);
    if (orders_start && &stage == &stages.back()) mark_start(feed.stream());
    if (&stage == &stages.back() ? halves.finish : halves.start) stage.finish(feed);
  }
  feed.flush();
}

void StreamedExchange::gather_on(const StreamRef& stream) {
  if (!circuit_) return;
  for (const auto& line : circuit_->stages().back().lines()) line->gather_on(stream);
}

void StreamedExchange::count_queued(std::uint64_t rounds) {
  if (rounds == 0 || circuit_->care() == Care::None) return;
  circuit_->count_queued(rounds);
  attendant_.wake(circuit_->care());
}

void StreamedExchange::add_queued_rounds(const StreamRef& stream) {
  if (circuit_->care() != Care::None) add_round(outcomes_, circuit_->queued(), stream);
}

void StreamedExchange::halt() const noexcept {
  const Failure failure = Failure::of_current_exception(rank());
  attendant_.change(*circuit_, [&](Circuit& circuit) {
    circuit.attend(Circuit::Clock::now());  // so that rounds which are complete stay right
    circuit.halt(failure);
  });
  set_reported(*outcomes_);
}

void StreamedExchange::halt_if_the_device_failed() const noexcept {
  if (circuit_->care() == Care::None || in_graph()) return;
  try {
    require_working_device(resolve_uncaptured(circuit_->own_stream(), "a bound exchange"));
  } catch (...) {
    halt();
  }
}

void StreamedExchange::check_peers() const {
  if (!outcomes_->failed()) return;
  set_reported(*outcomes_);
  outcomes_->throw_failure();
}

void StreamedExchange::enquire() const noexcept {
  if (circuit_->care() == Care::None) return;
  halt_if_the_device_failed();
  attendant_.change(*circuit_, std::mem_fn(&Circuit::look_for_failed_peers));
}

void StreamedExchange::tell_peers(const Failure& cause) noexcept {
  halt_if_the_device_failed();
  // Only a wait shows whether launches of a graph that the program captured are pending.
  if (circuit_->uncounted() && !in_graph()) or_warn("ending a bound exchange", [] { wait_for({}); });
  attendant_.change(*circuit_, [&](Circuit& circuit) { circuit.close(cause); });
}

void StreamedExchange::drop_buffers() noexcept {
  if (!circuit_) return;
  // The attendant keeps it alive.
  attendant_.change(*std::exchange(circuit_, nullptr), std::mem_fn(&Circuit::disown));
  attendant_.reap(Attendant::Patience::None);
}

}  // namespace twinmem::mpi::detail
