// What work needs in order to be captured and replayed.
#pragma once

#include <functional>
#include <memory>

#include <twinmem/types.hpp>

#include "services/streams.hpp"
#include "streams/replayed.hpp"

namespace twinmem::detail {
class HostCall;
class GraphExec;
}  // namespace twinmem::detail

namespace twinmem::detail::services {

using detail::Replayed;

/// Whether this thread is inside the work of a `Graph` that is being made.
TWINMEM_EXPORT bool is_making_graph() noexcept;
/// Identifies the capture that the stream is in, for the life of the process. Zero if it is in none.
TWINMEM_EXPORT std::uint64_t capture_id(const StreamRef& stream);
/// The part of the `Graph` that is being made for the object at `key`. It is null the first time.
TWINMEM_EXPORT std::shared_ptr<Replayed>& graph_part(const void* key);
/// Keeps an object that captured work uses: as long as the `Graph` lives, or for ever in any other capture.
TWINMEM_EXPORT void keep_for_replays(std::shared_ptr<const void> object);

// These serve another library's allocator hook, which is told the stream of an allocation, but not the stream
// of the block's last use.

/// Device memory that any stream may use. If `stream` is being captured, the memory stays out of the pools
/// while the captured graph lives, and later allocations on that stream in that capture may reuse it.
TWINMEM_EXPORT void* allocate_for_library(std::size_t bytes, const AllocOptions& options, Stream stream);
/// Another stream uses the block at `ptr` too, so its capture must not reuse it.
TWINMEM_EXPORT void note_use_on_other_stream(const void* ptr, Stream stream) noexcept;

/// Holds a few launches and flag steps that never change. Queueing them as one graph takes the host less than
/// half the time of queueing them one by one.
class TWINMEM_EXPORT PrebuiltWork {
 public:
  /// `work` must queue only kernels and flag steps on the stream that it is given. They do not run.
  explicit PrebuiltWork(const std::function<void(const StreamRef&)>& work);
  PrebuiltWork(const PrebuiltWork&) = delete;
  PrebuiltWork& operator=(const PrebuiltWork&) = delete;
  ~PrebuiltWork();

  /// The stream must be on the device that was current when this was made, and must not be being captured.
  void submit(const StreamRef& stream) const;

 private:
  std::unique_ptr<GraphExec> graph_;
};

/// Host work that streams run any number of times, captured or not. It outlives every run.
class TWINMEM_EXPORT HostWork {
 public:
  explicit HostWork(std::function<void()> work);
  HostWork(const HostWork&) = delete;
  HostWork& operator=(const HostWork&) = delete;
  ~HostWork();

  void submit(const StreamRef& stream) const;

 private:
  std::unique_ptr<HostCall> call_;
};

}  // namespace twinmem::detail::services
