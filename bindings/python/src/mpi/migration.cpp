// Binds `Migration`.
#include "parts.hpp"

namespace twinmem::python {

void bind_migration(nb::module_& module) {
  using mpi::Migration;
  using nb::literals::operator""_a;
  using Position = std::array<double, 3>;
  nb::class_<mpi::Bounds>(module, "Bounds").def(nb::init<Position, Position>());
  nb::class_<mpi::ParticleSpace>(module, "ParticleSpace")
      .def(nb::init<int, mpi::Bounds, std::array<bool, 3>, bool>());
  nb::class_<Migration>(module, "Migration")
      .def(
          "__init__",
          [](Migration* self, MPI_Fint comm, const mpi::PlanOptions& options) {
            new (self) Migration(MPI_Comm_f2c(comm), options);
          },
          WithoutGil())
      .def(
          "set_boxes",
          [](Migration& self, const mpi::ParticleSpace& space, const std::vector<mpi::Bounds>& mine) {
            self.set_boxes(space, mine);
          },
          WithoutGil())
      .def(
          "prepare",
          [](Migration& self, std::uintptr_t ranks, std::size_t count, const StreamObject* stream) {
            return self.prepare(pointer_at<const int>(ranks), count, StreamObject::of(stream));
          },
          "ranks"_a, "count"_a, "stream"_a.none(), WithoutGil())
      .def(
          "prepare_positions",
          [](Migration& self, const Fields& positions, std::size_t count, const StreamObject* stream) {
            return self.prepare(positions, count, StreamObject::of(stream));
          },
          "positions"_a, "count"_a, "stream"_a.none(), WithoutGil())
      .def(
          "move",
          [](Migration& self, const Fields& fields, const StreamObject* stream) {
            self.move(fields, StreamObject::of(stream));
          },
          "fields"_a, "stream"_a.none(), WithoutGil())
      .def("explain", &Migration::explain);
}

}  // namespace twinmem::python
