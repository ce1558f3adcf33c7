// twinmem's other libraries reach the core through this header. They call the members of `runtime()`
// directly, but can link only to virtual functions and to those that are marked `TWINMEM_EXPORT`. No
// installed header declares these symbols, and any release may change them.
#pragma once

#include "base/host_capacity.hpp"
#include "base/out_of_memory.hpp"
#include "base/process.hpp"
#include "base/program_lines.hpp"
#include "base/warnings.hpp"
#include "front/host_call.hpp"
#include "front/profile.hpp"
#include "front/runtime.hpp"
#include "front/scoped_access.hpp"
