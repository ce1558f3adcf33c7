#include "exchange/start_order.hpp"

#include <cstdint>
#include <map>
#include <mutex>

#include "services/graphs.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Calls `use` on the event of the latest start in the stream's capture.
void with_latest_start(const StreamRef& stream, void (LazyEvent::*use)(const StreamRef&)) {
  // twinmem does not see the end of a capture that the program began, so it keeps only the newest ones.
  constexpr std::size_t most_open_captures = 64;
  static auto* const starts = new std::map<std::uint64_t, LazyEvent>;
  static std::mutex mutex;
  const std::uint64_t capture = capture_id(stream);
  const std::scoped_lock lock(mutex);
  ((*starts)[capture].*use)(stream);
  if (starts->size() > most_open_captures) starts->erase(starts->begin());
}

}  // namespace

void follow_previous_start(const StreamRef& stream) {
  with_latest_start(stream, &LazyEvent::make_stream_wait);
}

void mark_start(const StreamRef& stream) { with_latest_start(stream, &LazyEvent::record); }

}  // namespace twinmem::mpi::detail
