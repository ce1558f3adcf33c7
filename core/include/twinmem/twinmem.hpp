// Includes the whole C++ interface of the core library, except for `thrust.hpp` and `sim.hpp`.
#pragma once

#include <twinmem/version.h>
#include <twinmem/access.hpp>
#include <twinmem/adaptors.hpp>
#include <twinmem/adoption.hpp>
#include <twinmem/advice.hpp>
#include <twinmem/allocator.hpp>
#include <twinmem/arena.hpp>
#include <twinmem/array.hpp>
#include <twinmem/attach.hpp>
#include <twinmem/check.hpp>
#include <twinmem/config.hpp>
#include <twinmem/device.hpp>
#include <twinmem/error.hpp>
#include <twinmem/event.hpp>
#include <twinmem/graph.hpp>
#include <twinmem/group.hpp>
#include <twinmem/memory_manager.hpp>
#include <twinmem/pitched.hpp>
#include <twinmem/report.hpp>
#include <twinmem/scope.hpp>
#include <twinmem/stream.hpp>
#include <twinmem/temporary.hpp>
#include <twinmem/typed.hpp>
#include <twinmem/types.hpp>
