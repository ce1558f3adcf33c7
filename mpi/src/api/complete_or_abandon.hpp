#pragma once

#include <exception>
#include <string_view>

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {

/// For the destructor of something in flight. It is completed, unless that could hang, as it could during
/// unwinding or after `MPI_Finalize`; then, or if completing fails, it is abandoned. `exceptions` is how many
/// were uncaught when it began.
template <class Complete, class Abandon>
void complete_or_abandon(std::string_view what, int exceptions, const Complete& complete,
                         const Abandon& abandon) noexcept {
  if (in_forked_child()) return;
  const bool may_wait = std::uncaught_exceptions() <= exceptions && mpi_running();
  if (!may_wait || !or_warn(what, complete)) abandon();
}

}  // namespace twinmem::mpi::detail
