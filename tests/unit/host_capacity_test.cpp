#include "base/host_capacity.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <string>

namespace twinmem::detail {
namespace {

std::optional<std::size_t> limit_with(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "twinmem-cgroups-" + std::to_string(getpid());
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const std::optional<std::size_t> limit = cgroup_memory_limit(root);
  std::filesystem::remove_all(root);
  return limit;
}

TEST(CgroupLimit, IsTheLowestOnTheWayUp) {
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "0::/slurm/job:7/step"},
                        {"sys/fs/cgroup/slurm/job:7/step/memory.max", "max"},
                        {"sys/fs/cgroup/slurm/job:7/memory.max", "4096"},
                        {"sys/fs/cgroup/slurm/memory.max", "8192"}}),
            4096U);
}

TEST(CgroupLimit, IsFoundInVersion1WhereAContainerMountsItsGroupAtTheTop) {
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/"},
                        {"sys/fs/cgroup/memory/memory.limit_in_bytes", "512"}}),
            512U);
}

TEST(CgroupLimit, IsNoneWithoutOne) {
  EXPECT_FALSE(limit_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/memory.max", "max"}}));
  EXPECT_FALSE(limit_with({}));
}

}  // namespace
}  // namespace twinmem::detail
