// NCCL's calls can block for as long as a peer stays away, so those that involve peers run on threads that
// nobody has to join.
#pragma once

#include <functional>
#include <future>
#include <optional>
#include <string_view>

#include "comm/failure.hpp"
#include "transport/channel.hpp"

namespace twinmem::mpi::detail {

/// The work must own all that it uses, and it is destroyed before the result is ready.
std::future<void> run_detached(std::function<void()> work);
/// Gives detached work two seconds to end, so that it is not inside CUDA when the process exits.
void wait_for_detached_work() noexcept;

/// Collective, inside `collectively`. Runs the work detached on every rank, and returns once it has ended on
/// all of them. As soon as it has thrown or outlasted the timeout on any rank, all get that rank's failure,
/// and the work may then still be running.
std::optional<Failure> run_on_all_ranks(const Communicator& comm, std::string_view what, Timeout timeout,
                                        std::function<void()> work);

}  // namespace twinmem::mpi::detail
