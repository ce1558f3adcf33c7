#include "front/host_call.hpp"

#include <list>

namespace twinmem::detail {
namespace {

/// One graph's host work. A graph may end before its launches have, so the work ends on a stream, after them.
class CallsInGraph final : public Replayed {
 public:
  CallsInGraph() = default;
  CallsInGraph(const CallsInGraph&) = delete;
  CallsInGraph& operator=(const CallsInGraph&) = delete;
  ~CallsInGraph() override {
    if (!or_warn("the end of a Graph", [&] { hand_to_a_stream(); }))
      static_cast<void>(calls_.release());  // NOLINT(bugprone-unused-return-value): launches may still use it
  }

  const HostCall& add(std::function<void()> work) { return calls_->emplace_back(std::move(work)); }

  void before(const StreamRef& /*stream*/) override {
    last_launch_ = SyncPoint::after_all_work(runtime().streams);  // It stays so if the launch fails.
  }
  void after(const StreamRef& stream) override { last_launch_.record(runtime().streams, stream); }

 private:
  void hand_to_a_stream() {
    const Recording::Pause pause;
    Backend& backend = *runtime().backend;
    if (last_launch_.is_after_all_work()) last_launch_.wait();
    if (last_launch_.query()) return;
    const auto destroy = [&](NativeStream stream) { backend.streams().destroy(stream); };
    const std::unique_ptr<CUstream_st, decltype(destroy)> stream(
        backend.streams().create(last_launch_.device()), destroy);
    last_launch_.make_wait({.native = stream.get()});
    backend.streams().enqueue(stream.get(), [calls = calls_.get()] { delete calls; });
    static_cast<void>(calls_.release());  // NOLINT(bugprone-unused-return-value): the stream owns it now
  }

  std::unique_ptr<std::list<HostCall>> calls_ = std::make_unique<std::list<HostCall>>();
  SyncPoint last_launch_;
};

}  // namespace

void enqueue_in_graph(Recording& recording, NativeStream stream, std::function<void()> work) {
  recording.part<CallsInGraph>(&runtime().streams).add(std::move(work)).submit(stream);
}

}  // namespace twinmem::detail
