// Defines the module twinmem._mpi. If Python finds a bad argument to a collective call, it calls
// `fail_collective` or passes a `failed_field`, so that the other ranks fail too.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <set>

#include <twinmem/mpi.hpp>
#include <twinmem/mpi/binding.hpp>

#include "common.hpp"

namespace twinmem::python {
namespace {

using mpi::Boundary;
using mpi::Field;
using nb::literals::operator""_a;
using Fields = std::vector<Field>;
using PerAxis = std::array<int, 3>;

/// Wraps a handle whose destructor may wait for a peer or the device. Python calls `close` without the GIL
/// before it destroys the wrapper.
template <class Handle>
struct Closable {
  Handle handle;

  void close() { handle = {}; }
};

/// Returns a copy of `name` that is never freed. Equal names get the same address. The GIL guards the set.
const char* interned(const std::string& name) {
  static auto* const names = new std::set<std::string>;
  return names->insert(name).first->c_str();
}

Field field_of(std::uintptr_t data, std::size_t element_bytes, detail::Scalar scalar, bool complex,
               const std::optional<std::string>& type_name, const std::vector<std::size_t>& extents,
               const std::vector<std::size_t>& strides, mpi::Centring centring,
               mpi::ComponentAxis component_axis) {
  mpi::detail::ArrayShape shape = {.rank = extents.size()};
  for (std::size_t i = 0; i < shape.rank; ++i) {
    shape.extents.at(i) = extents[i];
    shape.strides.at(i) = strides.at(i);
  }
  return Field({.data = pointer_at(data),
                .element_bytes = element_bytes,
                .scalar = scalar,
                .centring = centring,
                .component_axis = component_axis,
                .shape = shape,
                .complex = complex,
                .type_name = type_name ? interned(*type_name) : nullptr});
}

void bind_enumerations(nb::module_& module) {
  using detail::Scalar;
  // BEGIN GENERATED nanobind_enumerations mpi
  nb::enum_<Scalar>(module, "Scalar")
      .value("opaque", Scalar::Opaque)
      .value("float32", Scalar::Float32)
      .value("float64", Scalar::Float64)
      .value("int32", Scalar::Int32)
      .value("int64", Scalar::Int64)
      .value("uint32", Scalar::UInt32)
      .value("uint64", Scalar::UInt64);
  nb::enum_<mpi::Centring>(module, "Centring")
      .value("cell", mpi::Centring::Cell)
      .value("face_x", mpi::Centring::FaceX)
      .value("face_y", mpi::Centring::FaceY)
      .value("edge_z", mpi::Centring::EdgeZ)
      .value("face_z", mpi::Centring::FaceZ)
      .value("edge_y", mpi::Centring::EdgeY)
      .value("edge_x", mpi::Centring::EdgeX)
      .value("vertex", mpi::Centring::Vertex);
  nb::enum_<mpi::ComponentAxis>(module, "ComponentAxis")
      .value("first", mpi::ComponentAxis::First)
      .value("last", mpi::ComponentAxis::Last);
  nb::enum_<mpi::Operation>(module, "Operation")
      .value("forward", mpi::Operation::Forward)
      .value("reverse_sum", mpi::Operation::ReverseSum)
      .value("reverse_min", mpi::Operation::ReverseMin)
      .value("reverse_max", mpi::Operation::ReverseMax)
      .value("shared_sum", mpi::Operation::SharedSum);
  nb::enum_<mpi::Reduce>(module, "Reduce")
      .value("sum", mpi::Reduce::Sum)
      .value("min", mpi::Reduce::Min)
      .value("max", mpi::Reduce::Max);
  nb::enum_<Transport>(module, "Transport")
      .value("auto", Transport::Auto)
      .value("staged", Transport::Staged)
      .value("direct", Transport::Direct)
      .value("ipc", Transport::Ipc)
      .value("nccl", Transport::Nccl);
  // END GENERATED
}

void bind_fields(nb::module_& module) {
  nb::class_<Boundary>(module, "Boundary",
                       "Says what a forward exchange writes into the ghosts beyond a wall.")
      .def_static("keep", &Boundary::keep, "Leaves the ghosts unchanged, which is the default.")
      .def_static("even", &Boundary::even, "Fills each ghost with its mirror image.")
      .def_static("odd", &Boundary::odd, "about"_a = 0.0,
                  "Fills each ghost with 2 * about minus its mirror image.")
      .def_static("nearest", &Boundary::nearest, "Fills each ghost with the last value inside the wall.")
      .def_static("constant", &Boundary::constant, "value"_a, "Fills each ghost with the value.");
  nb::class_<Field>(module, "Field").def("boundary", &Field::boundary);
  module.def("field", &field_of, "data"_a, "element_bytes"_a, "scalar"_a, "complex"_a, "type_name"_a.none(),
             "extents"_a, "strides"_a, "centring"_a, "component_axis"_a);
  module.def("failed_field", [](const std::string& message) {
    return Field({.refusal = std::make_exception_ptr(Error(message))});
  });
}

void bind_exchanges(nb::module_& module) {
  using Exchange = Closable<mpi::Exchange>;
  using Bound = Closable<mpi::BoundExchange>;
  nb::class_<Exchange>(module, "Exchange")
      .def(
          "progress", [](Exchange& self) { return self.handle.progress(); }, WithoutGil())
      .def(
          "end", [](Exchange& self) { self.handle.end(); }, WithoutGil())
      .def("close", &Exchange::close, WithoutGil());
  nb::class_<Bound> bound(module, "Bound");
  bound.def("close", &Bound::close, WithoutGil());
  // BEGIN GENERATED nanobind_methods bound
  bound.def(
      "start",
      [](Bound& self, const StreamObject* stream) { return self.handle.start(StreamObject::of(stream)); },
      "stream"_a.none(), WithoutGil());
  bound.def(
      "finish",
      [](Bound& self, const StreamObject* stream) { return self.handle.finish(StreamObject::of(stream)); },
      "stream"_a.none(), WithoutGil());
  bound.def(
      "enqueue",
      [](Bound& self, const StreamObject* stream) { return self.handle.enqueue(StreamObject::of(stream)); },
      "stream"_a.none(), WithoutGil());
  bound.def("check", [](Bound& self) { return self.handle.check(); }, WithoutGil());
  // END GENERATED
  nb::class_<mpi::ExchangeOptions>(module, "ExchangeOptions")
      .def(
          "__init__",
          [](mpi::ExchangeOptions* self, std::optional<int> depth, const StreamObject* stream,
             mpi::Operation operation) {
            new (self) mpi::ExchangeOptions{depth, StreamObject::of(stream), operation};
          },
          "depth"_a.none(), "stream"_a.none(), "operation"_a);
  nb::class_<mpi::Plan>(module, "Plan")
      .def(
          "exchange",
          [](mpi::Plan& self, const Fields& fields, const mpi::ExchangeOptions& options) {
            self.exchange(fields, options);
          },
          WithoutGil())
      .def(
          "begin",
          [](mpi::Plan& self, const Fields& fields, const mpi::ExchangeOptions& options) {
            return Exchange{self.begin(fields, options)};
          },
          WithoutGil())
      .def(
          "bind",
          [](mpi::Plan& self, const Fields& fields, const mpi::ExchangeOptions& options) {
            return Bound{self.bind(fields, options)};
          },
          WithoutGil())
      .def("explain", &mpi::Plan::explain);
  module.def(
      "bind_allreduce",
      [](MPI_Fint comm, std::uintptr_t data, std::size_t element_bytes, detail::Scalar scalar, bool complex,
         std::size_t count, mpi::Reduce reduce, const mpi::PlanOptions& options) {
        const Field values({.data = pointer_at(data),
                            .element_bytes = element_bytes,
                            .scalar = scalar,
                            .components = count,
                            .complex = complex});
        return Bound{mpi::detail::bind_allreduce(MPI_Comm_f2c(comm), values, reduce, options)};
      },
      WithoutGil());
}

mpi::HaloPlan halo_plan(MPI_Fint comm, const PerAxis& cells, const PerAxis& ghost, bool corners,
                        const std::optional<std::vector<std::pair<int, int>>>& neighbours,
                        const mpi::PlanOptions& options) {
  const mpi::Grid grid = {cells, ghost, corners};
  if (!neighbours) return {MPI_Comm_f2c(comm), grid, options};
  std::vector<mpi::Neighbours> axes;
  for (const auto& [lower, upper] : *neighbours) axes.push_back({lower, upper});
  return {MPI_Comm_f2c(comm), grid, axes, options};
}

mpi::IndexPlan index_plan(MPI_Fint comm, std::uintptr_t first, std::size_t count,
                          std::optional<std::size_t> owned, const mpi::PlanOptions& options) {
  const std::span ids(pointer_at<const mpi::GlobalId>(first), count);
  if (owned) return {MPI_Comm_f2c(comm), mpi::GhostIds{ids, *owned}, options};
  return {MPI_Comm_f2c(comm), mpi::SharedIds{ids}, options};
}

void bind_plans(nb::module_& module) {
  using Indices = std::array<std::size_t, 3>;
  nb::class_<Box>(module, "Box")
      .def_prop_ro("first", [](const Box& self) -> Indices { return self.first; })
      .def_prop_ro("count", [](const Box& self) -> Indices { return self.count; });
  nb::class_<mpi::PlanOptions>(module, "PlanOptions")
      .def(
          "__init__",
          [](mpi::PlanOptions* self, std::optional<Transport> transport, std::optional<double> timeout) {
            new (self) mpi::PlanOptions{transport};
            if (timeout) self->timeout.emplace(*timeout);
          },
          "transport"_a.none(), "timeout"_a.none());
  nb::class_<mpi::HaloPlan, mpi::Plan>(module, "HaloPlan")
      .def("interior", &mpi::HaloPlan::interior, "depth"_a.none())
      .def("shell", &mpi::HaloPlan::shell, "depth"_a.none())
      .def("self_test", &mpi::HaloPlan::self_test, WithoutGil());
  const nb::class_<mpi::IndexPlan, mpi::Plan> index_plans(module, "IndexPlan");
  module.def("halo_plan", &halo_plan, "comm"_a, "cells"_a, "ghost"_a, "corners"_a, "neighbours"_a.none(),
             "options"_a, WithoutGil());
  module.def("index_plan", &index_plan, "comm"_a, "first"_a, "count"_a, "owned"_a.none(), "options"_a,
             WithoutGil());
  module.def(
      "fail_collective",
      [](MPI_Fint comm, const std::string& name, const std::string& message) {
        mpi::detail::Binding::before(MPI_Comm_f2c(comm), name, [&] { throw Error(message); });
      },
      WithoutGil());
}

void bind_ranks(nb::module_& module) {
  module.def("library_version", [] {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text = {};
    int length = 0;
    MPI_Get_library_version(text.data(), &length);
    return std::string(text.data());
  });
  module.def(
      "select_device", [](MPI_Fint comm) { return mpi::select_device(MPI_Comm_f2c(comm)); }, WithoutGil());
  module.def(
      "ranks_report",
      [](MPI_Fint comm, bool json) {
        const RanksReport all = mpi::report(MPI_Comm_f2c(comm));
        return json ? to_json(all) : to_table(all);
      },
      WithoutGil());
}

}  // namespace
}  // namespace twinmem::python

NB_MODULE(_mpi, module) {
  nanobind::module_::import_("twinmem._core");
  twinmem::python::bind_enumerations(module);
  twinmem::python::bind_fields(module);
  twinmem::python::bind_exchanges(module);
  twinmem::python::bind_plans(module);
  twinmem::python::bind_ranks(module);
}
