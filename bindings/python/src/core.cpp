// Defines the module twinmem._core, and binds errors, streams, the runtime and reports.
#include <nanobind/stl/optional.h>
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

// In `record_event` and `wait_event`, the handle of a default stream refers to `device`, or else to the
// current device. Both skip a stream that is being captured, because captured work runs only when the program
// launches its graph.

/// Returns an event that follows the stream's work so far.
std::optional<Event> record_event(const StreamObject& stream, std::optional<int> device) {
  std::optional<detail::DeviceScope> scope;
  if (device) scope.emplace(detail::runtime().backend->devices(), *device);
  if (detail::runtime().streams.capturing(StreamObject::of(&stream))) return std::nullopt;
  Event event;
  event.record(StreamObject::of(&stream));
  return event;
}

/// Makes later work on `stream` wait for `event`. With no stream, the host waits.
void wait_event(const Event& event, const StreamObject* stream, std::optional<int> device) {
  if (stream == nullptr) return event.wait();
  std::optional<detail::DeviceScope> scope;
  if (device) scope.emplace(detail::runtime().backend->devices(), *device);
  if (!detail::runtime().streams.capturing(StreamObject::of(stream))) event.order(StreamObject::of(stream));
}

void bind_streams(nb::module_& module) {
  const auto handle = [](const StreamObject& self) { return address_of(StreamObject::of(&self).native()); };
  nb::class_<StreamObject>(
      module, "Stream",
      "Creates a non-blocking stream on the current device. Destroying it waits for its work.")
      .def(nb::init<>())
      .def_prop_ro("ptr", handle, "Returns the cudaStream_t as an integer.")
      .def("__cuda_stream__", [=](const StreamObject& self) { return nb::make_tuple(0, handle(self)); })
      .def(
          "wait", [](const StreamObject& self) { StreamObject::of(&self).wait(); }, WithoutGil(),
          "Blocks until the stream's work is complete.");
  module.def("foreign_stream", [](std::uintptr_t number, nb::object owner) {
    return new StreamObject(number, std::move(owner));
  });
  const nb::class_<Event> event_type(module, "Event");
  module.def("record_event", &record_event, "stream"_a, "device"_a.none() = nb::none(), WithoutGil());
  module.def("wait_event", &wait_event, "event"_a, "stream"_a.none(), "device"_a.none() = nb::none(),
             WithoutGil());
  module.def("synchronize", [] { Stream().wait(); }, WithoutGil(), "Waits for all work on the device.");
  // Unlike `Event`, this event does not report a failed exchange. It is not recorded on a stream that is
  // being captured, because the end of captured work cannot be known.
  nb::class_<detail::SyncPoint>(module, "UncheckedEvent")
      .def(nb::init<>())
      .def("record",
           [](detail::SyncPoint& self, const StreamObject& stream) {
             const detail::StreamRef on =
                 detail::runtime().streams.resolve_capturable(StreamObject::of(&stream), "a bound exchange");
             if (!on.captured) self.record(detail::runtime().streams, on);
             return !on.captured;
           })
      .def("done", [](detail::SyncPoint copy) {
        const nb::gil_scoped_release release;
        return copy.poll();
      });
  // Finalisers use this wait. Python ignores their exceptions, so a wait that threw would make twinmem count
  // a failed exchange as reported.
  module.def(
      "wait_without_check",
      [](const StreamObject* stream) {
        detail::runtime().streams.wait(
            detail::runtime().streams.resolve_uncaptured(StreamObject::of(stream), "a wait"));
      },
      "stream"_a.none(), WithoutGil());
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
  twinmem::python::bind_errors(module);
  twinmem::python::bind_streams(module);
  twinmem::python::bind_runtime(module);
  twinmem::python::bind_reports(module);
  twinmem::python::bind_blocks(module);
  twinmem::python::bind_allocators(module);
}
