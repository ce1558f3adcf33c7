#pragma once

#include <exception>
#include <string_view>

#include "comm/calls.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

/// The destructor of a request or an exchange in flight calls this. It calls `abandon` if completing could
/// hang, as it could during unwinding or after `MPI_Finalize`, or if a call has `thrown` the failure already.
/// Otherwise it calls `complete`, and a failure there ends the process. `exceptions` is the number of
/// exceptions that were uncaught when the operation began.
template <class Complete, class Abandon>
void complete_or_abandon(int exceptions, bool thrown, const Complete& complete,
                         const Abandon& abandon) noexcept {
  if (in_forked_child()) return;
  if (thrown || std::uncaught_exceptions() > exceptions || !mpi_running()) return abandon();
  twinmem::detail::report_failure({}, complete,
                                  [](std::string_view, std::string_view cause) { fail_process(cause); });
}

}  // namespace twinmem::mpi::detail
