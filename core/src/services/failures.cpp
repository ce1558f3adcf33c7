#include "services/failures.hpp"

#include "front/runtime.hpp"

namespace twinmem::detail::services {

void make_stream_depend_on_round(const std::shared_ptr<FallibleWork>& work, std::uint64_t round,
                                 const StreamRef& stream) {
  runtime().streams.failures().add(work, round, stream.id);
}

void wait_for_results(const StreamRef& stream) { runtime().streams.wait_for_results(stream); }

void require_right_results() { runtime().streams.require_right_results({}); }

void check_disowned_work() { runtime().streams.failures().check_disowned(); }

void set_reported(const FallibleWork& work) noexcept { running()->streams.failures().set_reported(work); }

void disown(FallibleWork& work) noexcept { running()->streams.failures().disown(work); }

void fail_process(std::string_view cause) noexcept { detail::fail_process(cause); }

void fail_exit_if_unreported(int status) noexcept { running()->streams.failures().end_process(status); }

}  // namespace twinmem::detail::services
