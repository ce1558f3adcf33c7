#include "comm/deferred_close.hpp"

#include <chrono>
#include <mutex>
#include <thread>

namespace twinmem::mpi::detail {

struct DeferredClose::Waiting {
  std::mutex mutex;  // twinmem is not called under it
  std::list<Entry> entries;
  std::list<Entry> hopeless;
};

DeferredClose::Waiting* DeferredClose::waiting = nullptr;

DeferredClose::DeferredClose() : entry_(1) {
  static std::once_flag once;
  std::call_once(once, [] {
    auto made = std::make_unique<Waiting>();
    at_mpi_finalize(FinalizeStep::EndConversations, give_up);
    waiting = made.release();  // never destroyed, like the registry
  });
  drop_finished();
}

DeferredClose::~DeferredClose() {
  {
    const std::scoped_lock lock(waiting->mutex);
    std::list<Entry>& list = entry_.front().hopeless ? waiting->hopeless : waiting->entries;
    list.splice(list.end(), entry_);
  }
  if (mpi_running()) drop_finished();
}

bool DeferredClose::drop_finished() noexcept {
  std::list<Entry> finished;  // dropped after the lock has gone
  const std::scoped_lock lock(waiting->mutex);
  std::list<Entry>& entries = waiting->entries;
  for (auto next = entries.begin(); next != entries.end();) {
    const auto entry = next++;
    try {
      if (entry->requests.test()) finished.splice(finished.end(), entries, entry);
    } catch (const std::exception&) {
      waiting->hopeless.splice(waiting->hopeless.end(), entries, entry);
    }
  }
  return !entries.empty();
}

void DeferredClose::give_up() noexcept {
  // Peers are on their way here too, and some MPIs complain of messages that nobody received. A peer whose
  // plan outlives MPI sends none.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (drop_finished() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  const std::scoped_lock lock(waiting->mutex);
  for (Entry& entry : waiting->entries) {
    entry.requests.cancel_receives();
    entry.requests.free();
  }
}

}  // namespace twinmem::mpi::detail
