// NCCL's calls can block for as long as a peer stays away, so those that involve peers run on threads that
// nobody has to join.
#pragma once

#include <functional>
#include <future>
#include <optional>
#include <string_view>

#include "comm/collective.hpp"

namespace twinmem::mpi::detail {

/// Runs `work` on a detached thread. `work` must own all that it uses, and is destroyed before the result is
/// ready.
std::future<void> run_detached(std::function<void()> work);
/// Gives detached work two seconds to end, so that it is not inside CUDA when the process exits.
void wait_for_detached_work() noexcept;

/// Runs `work` on a detached thread on every rank, and returns once it has ended on all of them. As soon as
/// it has thrown or outlasted the timeout on any rank, every rank returns that failure, and `work` may still
/// run.
std::optional<Failure> run_on_all_ranks(Collective& collective, std::string_view what, Timeout timeout,
                                        std::function<void()> work);

}  // namespace twinmem::mpi::detail
