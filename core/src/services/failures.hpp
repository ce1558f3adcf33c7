// Failures of work that is already on a stream. `StreamFailures` has the rules.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "services/streams.hpp"
#include "streams/fallible_work.hpp"

namespace twinmem::detail::services {

using detail::FallibleWork;

/// The stream's later results depend on that round. A captured stream stands for all streams.
TWINMEM_EXPORT void make_stream_depend_on_round(const std::shared_ptr<FallibleWork>& work,
                                                std::uint64_t round, const StreamRef& stream);
/// As `synchronize`, and throws if the results of the work that it has waited for are wrong.
TWINMEM_EXPORT void wait_for_results(const StreamRef& stream);
/// Throws if the results of work on any stream are known to be wrong. It does not wait.
TWINMEM_EXPORT void require_right_results();
/// Throws a failure that has not been thrown yet, if the program no longer has its work's object.
TWINMEM_EXPORT void check_disowned_work();
/// The caller is about to throw this work's failure itself.
TWINMEM_EXPORT void set_reported(const FallibleWork& work) noexcept;
/// The program's object for the work has been destroyed. A failure that no call has thrown ends the process.
TWINMEM_EXPORT void disown(FallibleWork& work) noexcept;
/// For wrong results that no call can throw. Prints the cause and ends the process.
[[noreturn]] TWINMEM_EXPORT void fail_process(std::string_view cause) noexcept;
/// The process is exiting with that status. A failure that no call has thrown makes the status non-zero.
TWINMEM_EXPORT void fail_exit_if_unreported(int status) noexcept;

}  // namespace twinmem::detail::services
