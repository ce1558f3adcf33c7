#include "exchange/start_order.hpp"

#include <cstdint>
#include <map>
#include <mutex>

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Calls `use` on the event of the latest start in the stream's capture.
template <class Use>
void with_latest_start(const StreamRef& stream, const Use& use) {
  // twinmem does not see the end of a capture that the program began, so it keeps only the newest ones.
  constexpr std::size_t most_open_captures = 64;
  static auto* const starts = new std::map<std::uint64_t, SyncPoint>;
  static std::mutex mutex;
  const std::uint64_t capture = runtime().backend->graphs().capture_id(stream.native);
  const std::scoped_lock lock(mutex);
  use((*starts)[capture]);
  if (starts->size() > most_open_captures) starts->erase(starts->begin());
}

}  // namespace

void follow_previous_start(const StreamRef& stream) {
  with_latest_start(stream, [&](SyncPoint& start) { start.make_wait(stream); });
}

void mark_start(const StreamRef& stream) {
  with_latest_start(stream, [&](SyncPoint& start) { start.record(runtime().streams, stream); });
}

}  // namespace twinmem::mpi::detail
