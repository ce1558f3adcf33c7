// Binds exchanges, reductions, and the calls that all plans have.
#include "parts.hpp"

namespace twinmem::python {
namespace {

using nb::literals::operator""_a;

using mpi::Reduction;
using Exchange = Closable<mpi::Exchange>;
using Reductions = std::vector<Reduction>;

// Python passes a `FieldIndex` as an array of four integers.
static_assert(sizeof(mpi::FieldIndex) == 4 * sizeof(std::int64_t));

void bind_reductions(nb::module_& module) {
  nb::class_<Reduction>(module, "Reduction")
      .def_static("sum", &Reduction::sum)
      .def_static("dot", &Reduction::dot)
      .def_static("min",
                  [](const mpi::Field& values, std::uintptr_t where) {
                    return Reduction::min(values, pointer_at<mpi::FieldIndex>(where));
                  })
      .def_static("max", [](const mpi::Field& values, std::uintptr_t where) {
        return Reduction::max(values, pointer_at<mpi::FieldIndex>(where));
      });
}

void bind_plan(nb::module_& module) {
  nb::class_<mpi::ExchangeOptions>(module, "ExchangeOptions")
      .def(
          "__init__",
          [](mpi::ExchangeOptions* self, std::optional<int> depth, const StreamObject* stream,
             mpi::Operation operation, const std::array<bool, 3>& axes) {
            new (self) mpi::ExchangeOptions{depth, StreamObject::of(stream), operation, axes};
          },
          "depth"_a.none(), "stream"_a.none(), "operation"_a, "axes"_a);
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
      .def(
          "reduce",
          [](mpi::Plan& self, const Reductions& reductions, const StreamObject* stream) {
            return self.reduce(reductions, StreamObject::of(stream));
          },
          "reductions"_a, "stream"_a.none(), WithoutGil())
      .def(
          "bind_reduce",
          [](mpi::Plan& self, const Reductions& reductions, std::uintptr_t results) {
            return Bound{self.bind_reduce(reductions, pointer_at<double>(results))};
          },
          WithoutGil())
      .def("explain", &mpi::Plan::explain);
}

}  // namespace

void bind_exchanges(nb::module_& module) {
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
  bind_reductions(module);
  bind_plan(module);
  module.def(
      "bind_allreduce",
      [](MPI_Fint comm, std::uintptr_t data, std::size_t element_bytes, detail::Scalar scalar, bool complex,
         std::size_t count, mpi::Reduce reduce, const mpi::PlanOptions& options) {
        const mpi::Field values({.data = pointer_at(data),
                                 .element_bytes = element_bytes,
                                 .scalar = scalar,
                                 .components = count,
                                 .complex = complex});
        return Bound{mpi::detail::bind_allreduce(MPI_Comm_f2c(comm), values, reduce, options)};
      },
      WithoutGil());
}

}  // namespace twinmem::python
