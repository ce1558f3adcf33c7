// Binds each kind of plan.
#include "parts.hpp"

namespace twinmem::python {
namespace {

using nb::literals::operator""_a;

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

void bind_patches(nb::module_& module) {
  nb::class_<mpi::Domain>(module, "Domain").def(nb::init<int, PerAxis, PerAxis, std::array<bool, 3>, bool>());
  nb::class_<mpi::PatchPlan, mpi::Plan>(module, "PatchPlan")
      .def(
          "__init__",
          [](mpi::PatchPlan* self, MPI_Fint comm, const mpi::Domain& domain, const Patches& mine,
             const mpi::PlanOptions& options) {
            new (self) mpi::PatchPlan(MPI_Comm_f2c(comm), domain, patches_of(mine), options);
          },
          WithoutGil())
      .def(
          "rebuild", [](mpi::PatchPlan& self, const Patches& mine) { self.rebuild(patches_of(mine)); },
          WithoutGil())
      .def("interior", &mpi::PatchPlan::interior, "patch"_a, "depth"_a.none())
      .def("shell", &mpi::PatchPlan::shell, "patch"_a, "depth"_a.none())
      .def("self_test", &mpi::PatchPlan::self_test, WithoutGil());
  module.def("arrange_ranks", &mpi::arrange_ranks);
  module.def("decompose", [](MPI_Fint comm, const mpi::Domain& domain, const PerAxis& ranks) {
    const mpi::Patch patch = mpi::decompose(MPI_Comm_f2c(comm), domain, ranks);
    return std::pair(patch.first, patch.cells);
  });
}

}  // namespace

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
  bind_patches(module);
}

}  // namespace twinmem::python
