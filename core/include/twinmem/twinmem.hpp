#pragma once

#include <twinmem/access.hpp>
#include <twinmem/adoption.hpp>
#include <twinmem/array.hpp>
#include <twinmem/config.hpp>
#include <twinmem/device.hpp>
#include <twinmem/error.hpp>
#include <twinmem/memory_manager.hpp>
#include <twinmem/stream.hpp>
#include <twinmem/typed.hpp>
#include <twinmem/types.hpp>
