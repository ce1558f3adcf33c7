#include "services/graphs.hpp"

#include <set>

#include "front/host_call.hpp"

namespace twinmem::detail::services {

bool is_making_graph() noexcept { return Recording::current() != nullptr; }

std::uint64_t capture_id(const StreamRef& stream) {
  return stream ? runtime().backend->graphs().capture_id(stream.native) : 0;
}

std::shared_ptr<Replayed>& graph_part(const void* key) { return Recording::current()->slot(key); }

void keep_for_replays(std::shared_ptr<const void> object) {
  struct Kept final : Replayed {
    std::shared_ptr<const void> object;
  };
  if (Recording* const recording = Recording::current()) {
    Kept& kept = recording->part<Kept>(object.get());
    kept.object = std::move(object);
    return;
  }
  static auto* const for_ever = new std::set<std::shared_ptr<const void>>;
  static Mutex<LockRank::Leaf> mutex;
  const std::scoped_lock lock(mutex);
  for_ever->insert(std::move(object));
}

void* allocate_for_library(std::size_t bytes, const AllocOptions& options, Stream stream) {
  return runtime().blocks.allocate_for_library(bytes, options, stream.native());
}

void note_use_on_other_stream(const void* ptr, Stream stream) noexcept {
  running()->blocks.capture_allocator().note_use_on_other_stream(ptr, stream.native());
}

PrebuiltWork::PrebuiltWork(const std::function<void(const StreamRef&)>& work) {
  const OwnedStream owned;
  const StreamRef stream = resolve_uncaptured(owned, "building a graph");
  graph_ = runtime().backend->communication().build_graph(stream.native, [&] { work(stream); });
}

PrebuiltWork::~PrebuiltWork() = default;

void PrebuiltWork::submit(const StreamRef& stream) const { graph_->launch(stream.native); }

HostWork::HostWork(std::function<void()> work) : call_(std::make_unique<HostCall>(std::move(work))) {}

HostWork::~HostWork() = default;

void HostWork::submit(const StreamRef& stream) const { call_->submit(stream.native); }

}  // namespace twinmem::detail::services
