#include "mpi/handlers/errors.hpp"

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "comm/calls.hpp"
#include "comm/never_destroyed.hpp"

namespace twinmem::interpose {
namespace {

/// Gives each MPI function one error code, whose text is that of its latest error. MPI has room for only a
/// few thousand codes, and cannot remove one.
class ErrorCodes {
 public:
  struct Entry {
    int code;
    bool is_new;
  };

  Entry set_text(std::string_view call, const char* text) {
    const std::scoped_lock lock(mutex_);
    if (class_ == MPI_SUCCESS) mpi::detail::check(MPI_Add_error_class(&class_), "MPI_Add_error_class");
    int& code = codes_[call];
    const bool is_new = code == MPI_SUCCESS;
    if (is_new) mpi::detail::check(MPI_Add_error_code(class_, &code), "MPI_Add_error_code");
    MPI_Add_error_string(code, text);
    return {code, is_new};
  }

 private:
  std::mutex mutex_;
  int class_ = MPI_SUCCESS;
  std::map<std::string_view, int> codes_;
};

}  // namespace

[[gnu::noinline]] int add_error_code(std::string_view call, std::string_view cause) noexcept {
  constexpr std::string_view prefix = "twinmem: ";
  if (cause.starts_with(prefix)) cause.remove_prefix(prefix.size());
  ErrorCodes::Entry entry = {MPI_ERR_OTHER, true};
  const std::string_view context = cause.starts_with(call) ? std::string_view() : call;
  detail::or_warn(call, [&] {
    std::array<char, MPI_MAX_ERROR_STRING> text = {};
    fmt::format_to_n(text.data(), text.size() - 1, "{}{}{}{}", prefix, context, context.empty() ? "" : ": ",
                     cause);
    entry = mpi::detail::never_destroyed<ErrorCodes>().set_text(call, text.data());
  });
  if (entry.is_new) context.empty() ? detail::warn(cause) : detail::warn(context, cause);
  return entry.code;
}

[[gnu::noinline]] int raise_error(const Arguments& arguments, int code) {
  if (arguments.has(Parameter::File)) {
    MPI_File_call_errhandler(arguments.get<MPI_File>(Parameter::File), code);
  } else if (arguments.has(Parameter::Win)) {
    MPI_Win_call_errhandler(arguments.get<MPI_Win>(Parameter::Win), code);
  } else if (arguments.has(Parameter::Comm)) {
    MPI_Comm_call_errhandler(arguments.get<MPI_Comm>(Parameter::Comm), code);
  } else if (mpi::detail::mpi_running()) {
    MPI_Comm_call_errhandler(MPI_COMM_WORLD, code);
  } else {
    mpi::detail::fail_process("an MPI call has failed, and no error handler can be found for it");
  }
  return code;
}

int class_of_error(int code) noexcept {
  int error_class = MPI_SUCCESS;
  if (code != MPI_SUCCESS) MPI_Error_class(code, &error_class);
  return error_class;
}

}  // namespace twinmem::interpose
