// Ranks of one node that cannot open each other's memory, as under `srun --gpus-per-task=1`.
#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>

#include "mpi/relay.hpp"

namespace {

std::atomic<bool> hides_other_processes = false;

}  // namespace

// A simulated device opens a peer's memory through /proc.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int stat(const char* path, struct stat* status) noexcept {
  if (!hides_other_processes || !std::string_view(path).starts_with("/proc/"))
    return fstatat(AT_FDCWD, path, status, 0);
  errno = EACCES;
  return -1;
}

namespace twinmem::test {
namespace {

TEST(IpcRefused, LeadsToStagedEvenOverAGpuAwareMpi) {
  if (!on_backend("sim") || world_size() == 1) GTEST_SKIP();
  for (const Transport transport : {Transport::Auto, Transport::Ipc}) {
    hides_other_processes = world_size() > 2 || odd_one_out();
    Relay relay({.transport = transport});
    hides_other_processes = false;
    EXPECT_TRUE(mentions(relay.plan.explain(), {": staged", "IPC could not be set up", "--gpus-per-node"}));
    const Wiretap tap;
    relay.compute({});
    relay.plan.exchange({relay.field()});
    EXPECT_TRUE(relay.is_after(1));
    EXPECT_FALSE(tap.saw_device_memory());
  }
}

}  // namespace
}  // namespace twinmem::test
