// These functions turn twinmem's exceptions into MPI errors.
#pragma once

#include <string_view>

#include "base/warnings.hpp"
#include "mpi/handlers/arguments.hpp"

namespace twinmem::interpose {

/// Returns an MPI error code whose text names `call` and gives `cause`. The first error of each MPI function
/// is also a warning, because an MPI that aborts does not always print the text.
int add_error_code(std::string_view call, std::string_view cause) noexcept;

/// Runs `work`, and returns `MPI_SUCCESS`, or the error code for what it has thrown.
template <class Work>
int run_and_catch(const FunctionInfo& call, const Work& work) noexcept {
  int code = MPI_SUCCESS;
  detail::report_failure(call.name(), work, [&](std::string_view name, std::string_view cause) {
    code = add_error_code(name, cause);
  });
  return code;
}

/// Calls the error handler of the call's communicator, file or window, and returns `code`. For a call that
/// has none of those, it calls that of `MPI_COMM_WORLD`, since a request's communicator may have been freed.
int raise_error(const Arguments& arguments, int code);

int class_of_error(int code) noexcept;

}  // namespace twinmem::interpose
