#include "front/host_call.hpp"

#include <list>

#include "base/scope_exit.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

/// Owns one graph's host functions. A graph may be destroyed while launches are pending, so a stream that
/// follows those launches destroys the functions.
class CallsInGraph final : public GraphPart {
 public:
  CallsInGraph() = default;
  CallsInGraph(const CallsInGraph&) = delete;
  CallsInGraph& operator=(const CallsInGraph&) = delete;
  ~CallsInGraph() override {
    if (!or_warn("the end of a Graph", [&] { destroy_after_last_launch(); }))
      static_cast<void>(calls_.release());  // NOLINT(bugprone-unused-return-value): launches may still use it
  }

  const HostCall& add(std::function<void()> work) { return calls_->emplace_back(std::move(work)); }

  void before_launch(const StreamRef& /*stream*/) override {
    last_launch_ = SyncPoint::after_all_work(runtime().streams);  // It stays so if the launch fails.
  }
  void after_launch(const StreamRef& stream) override { last_launch_.record(runtime().streams, stream); }

 private:
  void destroy_after_last_launch() {
    const Recording::Pause pause;
    StreamApi& streams = runtime().backend->streams();
    if (last_launch_.is_after_all_work()) last_launch_.wait();
    if (last_launch_.query()) return;
    NativeStream stream = streams.create(last_launch_.device());
    const ScopeExit destroy([&] { streams.destroy(stream); });
    last_launch_.make_wait({.native = stream});
    streams.enqueue(stream, [calls = calls_.get()] { delete calls; });
    static_cast<void>(calls_.release());  // NOLINT(bugprone-unused-return-value): the stream owns it now
  }

  std::unique_ptr<std::list<HostCall>> calls_ = std::make_unique<std::list<HostCall>>();
  SyncPoint last_launch_;
};

}  // namespace

std::function<void()> as_host_function(Runtime& runtime, std::function<void()> work, StreamId stream) {
  return [&runtime, work = std::move(work), stream] {
    report_failure(
        "work given to enqueue threw", [&] { runtime.diagnostics.run_host_work(work); },
        [&](std::string_view context, std::string_view cause) noexcept {
          warn(context, cause);
          runtime.streams.failures().add_exception(stream, context, cause);
        });
  };
}

HostCall::HostCall(std::function<void()> work)
    : work_(as_host_function(runtime(), std::move(work), any_stream)) {
  ++runtime().streams.pending_host_work();
}

void enqueue_in_graph(Recording& recording, NativeStream stream, std::function<void()> work) {
  recording.part<CallsInGraph>(&runtime().streams).add(std::move(work)).submit(stream);
}

}  // namespace twinmem::detail
