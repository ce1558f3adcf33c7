// What work needs in order to be captured and replayed.
#pragma once

#include <functional>
#include <memory>

#include "base/replayed.hpp"
#include "services/streams.hpp"

namespace twinmem::detail {
class HostCall;
}  // namespace twinmem::detail

namespace twinmem::detail::services {

using detail::Replayed;

/// Whether this thread is inside the work of a `Graph` that is being made.
TWINMEM_EXPORT bool in_graph() noexcept;
/// That graph's part for the object at `key`. It is null the first time.
TWINMEM_EXPORT std::shared_ptr<Replayed>& graph_part(const void* key);
/// Keeps an object that captured work uses: as long as the `Graph` lives, or for ever in any other capture.
TWINMEM_EXPORT void keep_for_replays(std::shared_ptr<const void> object);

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
