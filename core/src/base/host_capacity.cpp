#include "base/host_capacity.hpp"

#include <algorithm>
#include <fstream>
#include <string>

#include "base/host_memory.hpp"

namespace twinmem::detail {

std::optional<std::size_t> cgroup_memory_limit(const std::filesystem::path& root) {
  std::optional<std::size_t> lowest;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is "number:controllers:path", and version 2 names no controllers.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",memory,") == std::string::npos) continue;
    // In a container the path may be the host's, and the group itself be mounted at the top.
    for (std::filesystem::path group = std::filesystem::path(path).relative_path();;
         group = group.parent_path()) {
      std::ifstream file(root / "sys/fs/cgroup" / controllers / group /
                         (unified ? "memory.max" : "memory.limit_in_bytes"));
      // The file may say "max" instead of a number.
      if (std::size_t limit = 0; file >> limit) lowest = std::min(limit, lowest.value_or(limit));
      if (group.empty()) break;
    }
  }
  return lowest;
}

std::size_t host_capacity() {
  static const std::size_t bytes =
      std::min(physical_memory(), cgroup_memory_limit("/").value_or(physical_memory()));
  return bytes;
}

}  // namespace twinmem::detail
