// twinmem._core: the runtime, streams and reports.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "common.hpp"
#include "services/device.hpp"
#include "services/streams.hpp"

namespace twinmem::python {
namespace {

using nb::literals::operator""_a;

void bind_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InvalidPointer> invalid_pointer(module, "InvalidPointer", error);
  const nb::exception<OutOfMemory> out_of_memory(module, "OutOfMemory", PyExc_MemoryError);
}

// The handles of CUDA's default streams name those of the current device, or of `device`. Captured work runs
// when its graph is launched, so like a kernel it is the program's to order.

/// A point behind the stream's work so far.
std::optional<Event> mark(const StreamObject& stream, std::optional<int> device) {
  std::optional<detail::services::DeviceScope> scope;
  if (device) scope.emplace(*device);
  if (detail::services::is_captured(StreamObject::of(&stream))) return std::nullopt;
  Event event;
  event.record(StreamObject::of(&stream));
  return event;
}

/// With no stream, the host waits.
void follow(const Event& point, const StreamObject* stream, std::optional<int> device) {
  if (stream == nullptr) return point.wait();
  std::optional<detail::services::DeviceScope> scope;
  if (device) scope.emplace(*device);
  if (!detail::services::is_captured(StreamObject::of(stream))) point.order(StreamObject::of(stream));
}

void bind_streams(nb::module_& module) {
  const auto handle = [](const StreamObject& self) { return number_of(StreamObject::of(&self).native()); };
  nb::class_<StreamObject>(module, "Stream",
                           "A non-blocking stream on the current device. Its end waits for its work.")
      .def(nb::init<>())
      .def_prop_ro("ptr", handle, "The cudaStream_t, as a number.")
      .def("__cuda_stream__", [=](const StreamObject& self) { return nb::make_tuple(0, handle(self)); })
      .def(
          "wait", [](const StreamObject& self) { StreamObject::of(&self).wait(); }, WithoutGil(),
          "Waits for its work.");
  module.def("foreign_stream", [](std::uintptr_t number, nb::object owner) {
    return new StreamObject(number, std::move(owner));
  });
  const nb::class_<Event> mark_type(module, "Mark");
  module.def("mark", &mark, "stream"_a, "device"_a.none() = nb::none(), WithoutGil());
  module.def("follow", &follow, "mark"_a, "stream"_a.none(), "device"_a.none() = nb::none(), WithoutGil());
  module.def("synchronize", [] { Stream().wait(); }, WithoutGil(), "Waits for all work on the device.");
  // Unlike a mark, it reports no failed exchange. Captured work is left out, since its end cannot be known.
  nb::class_<detail::services::StreamEvent>(module, "Progress")
      .def(nb::init<>())
      .def("record",
           [](detail::services::StreamEvent& self, const StreamObject& stream) {
             const detail::StreamRef on =
                 detail::services::resolve_capturable(StreamObject::of(&stream), "a bound exchange");
             if (!on.captured) self.record(on);
             return !on.captured;
           })
      .def("done", &detail::services::StreamEvent::done, WithoutGil());
  // Python ignores an exception from a finaliser, but twinmem would count a failed exchange as reported.
  module.def(
      "wait_without_check",
      [](const StreamObject* stream) {
        detail::services::synchronize(
            detail::services::resolve_uncaptured(StreamObject::of(stream), "a wait"));
      },
      "stream"_a.none(), WithoutGil());
}

void bind_runtime(nb::module_& module) {
  module.def(
      "initialize",
      [](const std::vector<std::string>& settings) {
        const std::vector<std::string_view> lines(settings.begin(), settings.end());
        initialize(detail::services::config_from(lines));
      },
      WithoutGil());
  module.def("finalize", &finalize, WithoutGil(),
             "Optional: waits for the devices, reports live blocks and trims.");
  module.def(
      "trim", [] { MemoryManager::instance().trim(); }, WithoutGil(), "Gives unused pool memory back.");
  module.def("backend", [] { return MemoryManager::instance().backend(); }, "'cuda', 'cpu' or 'sim'.");
  module.def("device_count", &device_count, "The cpu backend counts as one device.");
  module.def("current_device", &current_device, "The calling thread's device, which on cuda is CUDA's.");
  module.def("set_device", &set_device, "device"_a, WithoutGil(), "Makes it the calling thread's device.");
}

void bind_reports(nb::module_& module) {
  nb::class_<Stats>(module, "Stats", "Bytes and counts, over all devices.")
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
      "stats", [] { return MemoryManager::instance().stats(); }, "The figures now, C++'s blocks included.");
  module.def("start_report", &start_report, "Starts keeping what a report needs, and prints nothing.");
  module.def("report_json", [] { return to_json(report()); }, WithoutGil());
  module.def("report_table", [] { return to_table(report()); }, WithoutGil(), "The report, as text.");
}

}  // namespace
}  // namespace twinmem::python

NB_MODULE(_core, module) {
  nanobind::set_leak_warnings(false);  // arrays in globals outlive the module
  twinmem::python::bind_errors(module);
  twinmem::python::bind_streams(module);
  twinmem::python::bind_runtime(module);
  twinmem::python::bind_reports(module);
  twinmem::python::bind_blocks(module);
  twinmem::python::bind_allocators(module);
}
