#include "transport/nccl_threads.hpp"

#include <fmt/core.h>

#include <atomic>
#include <thread>

namespace twinmem::mpi::detail {
namespace {

constinit std::atomic<int> detached_threads = 0;

}  // namespace

std::future<void> run_detached(std::function<void()> work) {
  std::promise<void> promise;
  std::future<void> result = promise.get_future();
  std::thread thread([work = std::move(work), promise = std::move(promise)]() mutable {
    try {
      std::exchange(work, nullptr)();
      promise.set_value();
    } catch (...) {
      promise.set_exception(std::current_exception());
    }
    --detached_threads;
  });
  ++detached_threads;
  thread.detach();
  return result;
}

void wait_for_detached_work() noexcept {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (detached_threads > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

std::optional<Failure> run_on_all_ranks(Collective& collective, std::string_view what, Timeout timeout,
                                        std::function<void()> work) {
  collective.agree();
  const auto start = std::chrono::steady_clock::now();
  std::future<void> result;
  std::optional<Failure> failure;
  for (bool ended = false;;) {
    try {
      if (work) result = run_detached(std::exchange(work, nullptr));
      ended = ended || result.wait_for(std::chrono::milliseconds(1)) == std::future_status::ready;
      if (ended && result.valid()) result.get();
      if (!ended && timeout && std::chrono::steady_clock::now() - start > *timeout)
        throw Error(fmt::format("{} took more than {} s", what, timeout->count()));
    } catch (...) {
      failure = Failure::of_current_exception(collective.rank());
    }
    Collective::Values ended_on_all = {ended ? 1 : 0};
    if (const std::optional<Failure> first = collective.first_failure(failure, ended_on_all)) return first;
    if (ended_on_all[0] != 0) return std::nullopt;
  }
}

}  // namespace twinmem::mpi::detail
