// Declares the parts of the module twinmem._mpi, and the types that they share.
#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <twinmem/mpi.hpp>

#include "../common.hpp"

namespace twinmem::python {

using Bound = Closable<mpi::BoundExchange>;
using Fields = std::vector<mpi::Field>;
using PerAxis = std::array<int, 3>;
/// Each pair holds a patch's first cell and its numbers of cells.
using Patches = std::vector<std::pair<PerAxis, PerAxis>>;

inline std::vector<mpi::Patch> patches_of(const Patches& given) {
  std::vector<mpi::Patch> patches;
  for (const auto& [first, cells] : given) patches.push_back({first, cells});
  return patches;
}

void bind_exchanges(nb::module_& module);
void bind_fields(nb::module_& module);
void bind_migration(nb::module_& module);
void bind_plans(nb::module_& module);
void bind_redistribution(nb::module_& module);

}  // namespace twinmem::python
