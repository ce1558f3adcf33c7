#include "exchange/graph_rounds.hpp"
#include "core/runtime.hpp"

#include <utility>

namespace twinmem::mpi::detail {
namespace {

/// Records the calls of one bound exchange in one graph.
class GraphRounds final : public GraphPart {
 public:
  /// A graph may begin with the finish of a round that was started outside it.
  GraphRounds(std::shared_ptr<BoundState> bound, Phases first)
      : bound_(std::move(bound)),
        first_(first),
        state_(first.start ? Exchange::State::Idle : Exchange::State::Started) {}

  void capture(Phases phases, const StreamRef& stream) {
    Exchange::require_turn(state_, phases);
    const bool was_intact = std::exchange(is_intact_, false);
    const ScopedAccess access(phases.name(), exchange().arrays_of(phases), exchange().access_of(phases),
                              {stream, stream});
    previous_call_.make_wait(stream);
    driver().queue(phases, stream);
    state_ = Exchange::state_after(phases);
    record_call(previous_call_, phases, stream);
    rounds_ += phases.start ? 1 : 0;
    is_intact_ = was_intact;
  }

  void before_end_of_capture(const StreamRef& stream) override {
    if (state_ == Exchange::State::Started && bound_->stream_driver() != nullptr) driver().join(stream);
  }

  void after_capture() override {
    if (!is_intact_)
      throw Error("twinmem: the work of a Graph cannot be replayed: a call of a bound exchange failed in it");
  }

  void check() override {
    bound_->check("launch of a Graph");
    require_mpi("the launch of a Graph with a bound exchange");
    Exchange::require_turn(exchange().state(), first_);
  }

  void before_launch(const StreamRef& stream) override {
    exchange().follow_previous_call(stream);
    if (!first_.start) driver().join(stream);
    driver().add_rounds(rounds_, stream);
    has_added_rounds_ = true;
  }

  void launch_failed() noexcept override {
    if (std::exchange(has_added_rounds_, false)) driver().remove_rounds(rounds_);
  }

  void after_launch(const StreamRef& stream) override {
    has_added_rounds_ = false;
    if (const ExchangeMeter* const meter = exchange().meter()) meter->add_rounds(rounds_);
    exchange().advance({.start = true, .finish = state_ == Exchange::State::Idle}, stream);
  }

 private:
  Exchange& exchange() const { return *bound_->exchange(); }
  StreamDriver& driver() const { return *bound_->stream_driver(); }

  std::shared_ptr<BoundState> bound_;
  Phases first_;
  Exchange::State state_;
  SyncPoint previous_call_;
  std::uint64_t rounds_ = 0;
  bool is_intact_ = true;  // No call has thrown with part of its work captured.
  bool has_added_rounds_ = false;
};

}  // namespace

void capture_in_graph(const std::shared_ptr<BoundState>& bound, Phases phases, const StreamRef& stream) {
  std::shared_ptr<GraphPart>& part = Recording::on_this_thread()->slot(bound.get());
  if (!part) part = std::make_shared<GraphRounds>(bound, phases);
  // NOLINTNEXTLINE(*-static-cast-downcast): every part with this key is made above
  static_cast<GraphRounds&>(*part).capture(phases, stream);
}

}  // namespace twinmem::mpi::detail
