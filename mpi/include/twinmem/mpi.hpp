// In `twinmem::mpi` the address says the side: pass `device_ptr(u)` to work on the device and `u` to work on
// the host. `Unified`, `Mapped` and `System` memory count as device. Memory need not come from twinmem.
#pragma once

#include <twinmem/mpi/allreduce.hpp>
#include <twinmem/mpi/bound_exchange.hpp>
#include <twinmem/mpi/boundary.hpp>
#include <twinmem/mpi/decompose.hpp>
#include <twinmem/mpi/field.hpp>
#include <twinmem/mpi/halo_plan.hpp>
#include <twinmem/mpi/index_plan.hpp>
#include <twinmem/mpi/messages.hpp>
#include <twinmem/mpi/migration.hpp>
#include <twinmem/mpi/patch_plan.hpp>
#include <twinmem/mpi/plan.hpp>
#include <twinmem/mpi/redistribution.hpp>
#include <twinmem/mpi/reduction.hpp>
#include <twinmem/mpi/report.hpp>
#include <twinmem/mpi/routes.hpp>
#include <twinmem/twinmem.hpp>
