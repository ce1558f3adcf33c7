#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

#include <twinmem/export.hpp>

namespace twinmem::detail {

/// Returns the machine's memory, or the limit of the process's cgroup where that is lower. It is read once.
TWINMEM_EXPORT std::size_t host_capacity();

/// Returns the lowest memory limit on the process's cgroup and those above it, in either version of cgroups.
/// `root` holds `proc` and `sys`.
std::optional<std::size_t> cgroup_memory_limit(const std::filesystem::path& root);

}  // namespace twinmem::detail
