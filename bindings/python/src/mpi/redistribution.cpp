// Binds `Redistribution`.
#include "parts.hpp"

namespace twinmem::python {

void bind_redistribution(nb::module_& module) {
  using mpi::Redistribution;
  using nb::literals::operator""_a;
  using Copies = std::vector<mpi::FieldCopy>;
  nb::class_<mpi::Layout>(module, "Layout")
      .def("__init__", [](mpi::Layout* self, const Patches& patches, const PerAxis& ghost) {
        new (self) mpi::Layout{patches_of(patches), ghost};
      });
  nb::class_<mpi::FieldCopy>(module, "FieldCopy").def(nb::init<mpi::Field, mpi::Field>());
  nb::class_<Redistribution>(module, "Redistribution")
      .def(
          "__init__",
          [](Redistribution* self, MPI_Fint comm, const mpi::Domain& domain, const mpi::Layout& from,
             const mpi::Layout& to, const mpi::PlanOptions& options) {
            new (self) Redistribution(MPI_Comm_f2c(comm), domain, from, to, options);
          },
          WithoutGil())
      .def(
          "copy",
          [](Redistribution& self, const Copies& fields, const StreamObject* stream) {
            self.copy(fields, StreamObject::of(stream));
          },
          "fields"_a, "stream"_a.none(), WithoutGil())
      .def(
          "bind", [](Redistribution& self, const Copies& fields) { return Bound{self.bind(fields)}; },
          WithoutGil())
      .def("explain", &Redistribution::explain);
}

}  // namespace twinmem::python
