// Tells twinmem's reports which line of a Python script the calling thread is running.
#include <algorithm>
#include <array>
#include <string_view>

#include "base/program_lines.hpp"
#include "common.hpp"

namespace twinmem::python {
namespace {

/// Returns true for a module of twinmem, of the standard library or of an installed package.
bool is_library(std::string_view module, std::string_view file) {
  constexpr auto folders =
      std::to_array<std::string_view>({"/site-packages/", "/dist-packages/", "/lib/python3"});
  return module.substr(0, module.find('.')) == "twinmem" || file.starts_with("<frozen") ||
         std::ranges::any_of(folders,
                             [&](std::string_view folder) { return file.find(folder) != file.npos; });
}

/// Returns the innermost line outside libraries. If the whole program is an installed package, that is the
/// innermost line outside twinmem and NumPy.
CallSite innermost_line() {
  CallSite in_package;
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    const nb::str file(frame.attr("f_code").attr("co_filename"));
    const nb::str name(frame.attr("f_globals").attr("get")("__name__", ""));
    const std::string_view module = name.c_str();
    const auto line = [&] {
      return detail::intern_line(file.c_str(), nb::cast<int>(frame.attr("f_lineno")));
    };
    if (!is_library(module, file.c_str())) return line();
    const std::string_view package = module.substr(0, module.find('.'));
    if (in_package.file == nullptr && package != "twinmem" && package != "numpy") in_package = line();
  }
  return in_package;
}

CallSite script_line() noexcept {
  if (!nb::is_alive() || Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr) return {};
  // At exit, Python ends a daemon thread that asks for the GIL by unwinding it, which would abort the
  // process.
  PyGILState_STATE state = {};
  try {
    state = PyGILState_Ensure();
  } catch (...) {
    while (true) pause();
  }
  CallSite line;
  try {
    const nb::error_scope pending_exception;
    line = innermost_line();
  } catch (const std::exception&) {
    line = {};
  }
  PyGILState_Release(state);
  return line;
}

}  // namespace

void report_script_lines() { detail::set_script_line_source(&script_line); }

}  // namespace twinmem::python
