// Defines the module twinmem._core, and binds errors, the runtime and reports.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "common.hpp"
#include "front/private_api.hpp"

namespace twinmem::python {
namespace {

using nb::literals::operator""_a;

void bind_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InvalidPointer> invalid_pointer(module, "InvalidPointer", error);
  const nb::exception<OutOfMemory> out_of_memory(module, "OutOfMemory", PyExc_MemoryError);
}

void bind_runtime(nb::module_& module) {
  module.def(
      "initialize",
      [](const std::vector<std::string>& settings) {
        const std::vector<std::string_view> lines(settings.begin(), settings.end());
        initialize(detail::config_from(lines));
      },
      WithoutGil());
  module.def("finalize", &finalize, WithoutGil(),
             "Waits for the devices, reports live blocks and trims the pools.");
  module.def("trim", [] { MemoryManager::instance().trim(); }, WithoutGil(), "Frees unused pool memory.");
  module.def(
      "backend", [] { return MemoryManager::instance().backend(); }, "Returns 'cuda', 'cpu' or 'sim'.");
  module.def("device_count", &device_count, "Returns the number of devices, which is 1 on the cpu backend.");
  module.def("current_device", &current_device, "Returns the calling thread's device.");
  module.def("set_device", &set_device, "device"_a, WithoutGil(), "Sets the calling thread's device.");
}

void bind_reports(nb::module_& module) {
  nb::class_<Stats>(module, "Stats", "Holds byte and block counts over all devices.")
      .def_ro("live_bytes", &Stats::live_bytes)
      .def_ro("peak_bytes", &Stats::peak_bytes)
      .def_ro("reserved_bytes", &Stats::reserved_bytes)
      .def_ro("upstream_allocations", &Stats::upstream_allocations)
      .def_ro("bytes_to_device", &Stats::bytes_to_device)
      .def_ro("bytes_to_host", &Stats::bytes_to_host)
      .def_ro("pinned_fallbacks", &Stats::pinned_fallbacks)
      .def_ro("evictions", &Stats::evictions)
      .def_ro("live_blocks", &Stats::live_blocks)
      .def("__repr__", [](nb::handle self) {
        return nb::str(
                   "Stats(live_bytes={0.live_bytes}, peak_bytes={0.peak_bytes}, "
                   "reserved_bytes={0.reserved_bytes}, ...)")
            .format(self);
      });
  module.def(
      "stats", [] { return MemoryManager::instance().stats(); },
      "Returns the process's totals, which include the blocks of C++.");
  module.def("start_report", &start_report, "Starts recording what a report needs.");
  module.def("report_json", [] { return to_json(report()); }, WithoutGil());
  module.def("report_table", [] { return to_table(report()); }, WithoutGil(), "Returns the report as text.");
}

}  // namespace
}  // namespace twinmem::python

NB_MODULE(_core, module) {
  nanobind::set_leak_warnings(false);  // Arrays in global variables outlive the module.
  twinmem::python::report_script_lines();
  twinmem::python::bind_errors(module);
  twinmem::python::bind_streams(module);
  twinmem::python::bind_runtime(module);
  twinmem::python::bind_reports(module);
  twinmem::python::bind_blocks(module);
  twinmem::python::bind_allocators(module);
}
