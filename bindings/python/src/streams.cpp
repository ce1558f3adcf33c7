// Binds streams, events and graphs.
#include <nanobind/stl/optional.h>

#include "common.hpp"
#include "front/private_api.hpp"

namespace twinmem::python {
namespace {

using nb::literals::operator""_a;

struct EventObject {
  Event handle;
};

bool is_capturing(const StreamObject& stream) {
  return detail::runtime().streams.capturing(StreamObject::of(&stream));
}

// In `record_event` and `wait_event`, the handle of a default stream refers to `device`, or else to the
// current device. Both skip a stream that is being captured, because captured work runs only when the program
// launches its graph.

/// Returns an event that follows the stream's work so far.
std::optional<EventObject> record_event(const StreamObject& stream, std::optional<int> device) {
  std::optional<detail::DeviceScope> scope;
  if (device) scope.emplace(detail::runtime().backend->devices(), *device);
  if (is_capturing(stream)) return std::nullopt;
  EventObject event;
  event.handle.record(StreamObject::of(&stream));
  return event;
}

/// Makes later work on `stream` wait for `event`. With no stream, the host waits.
void wait_event(const EventObject& event, const StreamObject* stream, std::optional<int> device) {
  if (stream == nullptr) return event.handle.wait();
  std::optional<detail::DeviceScope> scope;
  if (device) scope.emplace(detail::runtime().backend->devices(), *device);
  if (!is_capturing(*stream)) event.handle.order(StreamObject::of(stream));
}

void bind_events(nb::module_& module) {
  using Event = EventObject;
  nb::class_<Event> event(module, "Event");
  event.def(nb::init<>());
  // BEGIN GENERATED nanobind_methods event
  event.def(
      "record",
      [](Event& self, const StreamObject* stream) { return self.handle.record(StreamObject::of(stream)); },
      "stream"_a.none(), WithoutGil());
  event.def("done", [](Event& self) { return self.handle.done(); }, WithoutGil());
  event.def("wait", [](Event& self) { return self.handle.wait(); }, WithoutGil());
  event.def(
      "order",
      [](Event& self, const StreamObject* stream) { return self.handle.order(StreamObject::of(stream)); },
      "stream"_a.none(), WithoutGil());
  // END GENERATED
  module.def("record_event", &record_event, "stream"_a, "device"_a.none() = nb::none(), WithoutGil());
  module.def("wait_event", &wait_event, "event"_a, "stream"_a.none(), "device"_a.none() = nb::none(),
             WithoutGil());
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
}

void bind_graphs(nb::module_& module) {
  using Graph = Closable<twinmem::Graph>;
  nb::class_<Graph> graph(module, "Graph");
  // Python keeps `work` alive, so that its garbage collector can see a cycle that goes through the function.
  graph.def(
      "__init__",
      [](Graph* self, const StreamObject* stream, nb::handle work) {
        const auto call_work = [work] {
          const nb::gil_scoped_acquire with_gil;
          work();
        };
        new (self) Graph{{StreamObject::of(stream), call_work}};
      },
      "stream"_a.none(), "work"_a, WithoutGil());
  graph.def("close", &Graph::close, WithoutGil());
  // BEGIN GENERATED nanobind_methods graph
  graph.def(
      "launch",
      [](Graph& self, const StreamObject* stream) { return self.handle.launch(StreamObject::of(stream)); },
      "stream"_a.none(), WithoutGil());
  // END GENERATED
}

}  // namespace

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
  module.def("is_capturing", &is_capturing);
  module.def("synchronize", [] { Stream().wait(); }, WithoutGil(), "Waits for all work on the device.");
  // Finalisers use this wait. Python ignores their exceptions, so a wait that threw would make twinmem count
  // a failed exchange as reported.
  module.def(
      "wait_without_check",
      [](const StreamObject* stream) {
        detail::runtime().streams.wait(
            detail::runtime().streams.resolve_uncaptured(StreamObject::of(stream), "a wait"));
      },
      "stream"_a.none(), WithoutGil());
  bind_events(module);
  bind_graphs(module);
}

}  // namespace twinmem::python
