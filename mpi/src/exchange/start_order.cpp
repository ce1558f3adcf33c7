#include "exchange/start_order.hpp"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {
namespace {

struct LatestStart {
  std::uint64_t capture;
  SyncPoint point;
};

/// Calls `use` on the event of the latest start in the stream's capture.
void with_latest_start(const StreamRef& stream, const std::function<void(SyncPoint&)>& use) {
  // twinmem does not see the end of a capture that the program began, so it keeps only the newest ones.
  // CUDA's ids do not show which those are.
  constexpr std::size_t most_open_captures = 64;
  static auto* const starts = new std::deque<LatestStart>;
  static std::mutex mutex;
  const std::uint64_t capture = runtime().backend->graphs().capture_id(stream.native);
  const std::scoped_lock lock(mutex);
  const auto found = std::ranges::find(*starts, capture, &LatestStart::capture);
  use(found != starts->end() ? found->point : starts->emplace_back(LatestStart{capture, {}}).point);
  if (starts->size() > most_open_captures) starts->pop_front();
}

}  // namespace

void follow_previous_start(const StreamRef& stream) {
  with_latest_start(stream, [&](SyncPoint& start) { start.make_wait(stream); });
}

void mark_start(const StreamRef& stream) {
  with_latest_start(stream, [&](SyncPoint& start) { start.record(runtime().streams, stream); });
}

}  // namespace twinmem::mpi::detail
