// Arithmetic on sizes and addresses. Nothing here starts the runtime.
#pragma once

#include <cstddef>
#include <string>

#include <twinmem/export.hpp>
#include <twinmem/typed.hpp>

#include "base/sizes.hpp"

namespace twinmem::detail::services {

using detail::address_of;
using detail::checked_product;
using detail::divide_up;
using detail::gib;
using detail::kib;
using detail::max_bytes;
using detail::mib;
using detail::round_up;
using detail::throw_size_overflow;

/// "800 B", "1.5 GiB".
TWINMEM_EXPORT std::string readable(std::size_t bytes);
/// The host memory that this process may use.
TWINMEM_EXPORT std::size_t host_capacity();

}  // namespace twinmem::detail::services
