#pragma once

#include <exception>
#include <string_view>

#include "comm/calls.hpp"
#include "services/failures.hpp"

namespace twinmem::mpi::detail {

/// For the destructor of something in flight. It is abandoned if completing it could hang, as it could during
/// unwinding or after `MPI_Finalize`, or if a call has `thrown` its failure already. Otherwise it is
/// completed. A destructor cannot throw, so a failure then ends the process. `exceptions` is how many were
/// uncaught when it began.
template <class Complete, class Abandon>
void complete_or_abandon(int exceptions, bool thrown, const Complete& complete,
                         const Abandon& abandon) noexcept {
  if (in_forked_child()) return;
  if (thrown || std::uncaught_exceptions() > exceptions || !mpi_running()) return abandon();
  twinmem::detail::report_failure({}, complete,
                                  [](std::string_view, std::string_view cause) { fail_process(cause); });
}

}  // namespace twinmem::mpi::detail
