#include "base/host_capacity.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <map>
#include <string>

#include "support/support.hpp"

namespace twinmem::detail {
namespace {

/// Files under a folder that stands for the root.
class FakeRoot {
 public:
  explicit FakeRoot(const std::map<std::string, std::string>& files) {
    for (const auto& [name, text] : files) {
      std::filesystem::create_directories((path_ / name).parent_path());
      std::ofstream(path_ / name) << text << '\n';
    }
  }
  FakeRoot(const FakeRoot&) = delete;
  FakeRoot& operator=(const FakeRoot&) = delete;
  ~FakeRoot() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_ = testing::TempDir() + "twinmem-cgroups-" + std::to_string(getpid());
};

std::optional<std::size_t> limit_with(const std::map<std::string, std::string>& files) {
  return cgroup_memory_limit(FakeRoot(files).path());
}

const FakeRoot* root_for_streams = nullptr;

TEST(CgroupLimit, IsWhatABudgetTakesItsShareOf) {
  test::in_fresh_process([] {
    setenv("TWINMEM_BACKEND", "sim", 1);  // NOLINT(concurrency-mt-unsafe)
    const FakeRoot root({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/memory.max", "67108864"}});
    root_for_streams = &root;
    EXPECT_NO_THROW(Array<char>(30 * mib, {.kind = AllocKind::Mapped}));
    EXPECT_TRUE(test::throws<OutOfMemory>([] { Array<char>(34 * mib, {.kind = AllocKind::Mapped}); },
                                          {"budget of 32 MiB"}));
    root_for_streams = nullptr;
  });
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

/// File streams open their files through this.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] FILE* fopen64(const char* path, const char* mode) {
  const auto* const root = twinmem::detail::root_for_streams;
  return std::fopen(root == nullptr ? path : (root->path().string() + path).c_str(), mode);
}
