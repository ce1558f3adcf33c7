#pragma once

#include <memory>

#include "transport/line.hpp"
#include "transport/traffic.hpp"

namespace twinmem::mpi::detail {

/// Sets the bases of the traffic, which `lay_out_for_mpi` has placed.
std::unique_ptr<Line> make_staged_line(const Traffic& traffic, Wiring& wiring, int device);

}  // namespace twinmem::mpi::detail
