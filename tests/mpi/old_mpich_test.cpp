// The real MPI, passing for a GPU-aware MPICH 4.1, which keeps the IPC handles of memory that has been freed.
#include <algorithm>

#include "mpi/relay.hpp"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int MPI_Get_library_version(char* text, int* length) {
  constexpr std::string_view version = "MPICH Version:\t4.1.2\nMPICH Device:\tch4:ofi\n";
  *std::ranges::copy(version, text).out = '\0';
  *length = static_cast<int>(version.size());
  return MPI_SUCCESS;
}

extern "C" [[gnu::visibility("default")]] int MPIX_GPU_query_support(int /*type*/, int* supported) {
  *supported = 1;
  return MPI_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

namespace twinmem::test {
namespace {

bool gives_mpi_device_memory(Transport transport, std::string_view reason) {
  Relay relay({.transport = transport});
  EXPECT_TRUE(mentions(relay.plan.explain(), {reason}));
  const Wiretap tap;
  relay.compute({});
  relay.plan.exchange({relay.field()});
  EXPECT_TRUE(relay.is_after(1));
  return tap.saw_device_memory();
}

TEST(OldMpich, GetsDeviceMemoryBetweenNodesOnlyIfThatIsAskedFor) {
  const SeparateNodes nodes;
  EXPECT_FALSE(gives_mpi_device_memory(Transport::Auto, "before 4.3.1"));
  EXPECT_TRUE(gives_mpi_device_memory(Transport::Direct, "direct (asked for)"));
}

TEST(OldMpich, GetsNoDeviceMemoryWithinANode) {
  EXPECT_FALSE(gives_mpi_device_memory(Transport::Direct, "before 4.3.1"));
}

}  // namespace
}  // namespace twinmem::test
