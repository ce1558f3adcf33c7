// The real MPI, with the queries of another in front of it. The answer is kept, so each test needs its own
// run.
#include "comm/gpu_support.hpp"

#include <gtest/gtest.h>
#include <mpi.h>

#include <cstdlib>
#include <cstring>

namespace {

const char* library_version = "";

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {
int MPI_Get_library_version(char* text, int* length) {
  *length = static_cast<int>(std::strlen(library_version));
  std::memcpy(text, library_version, std::strlen(library_version) + 1);
  return MPI_SUCCESS;
}

#ifdef TEST_AS_MPICH
int MPIX_Query_cuda_support() { std::abort(); }  // as MPICH 3.4's does
int MPIX_GPU_query_support(int type, int* supported) { return *supported = type == 0 ? 1 : 0, MPI_SUCCESS; }
#else
int MPIX_Query_cuda_support() { return 1; }
#endif
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

namespace twinmem::mpi::detail {
namespace {

bool answer_of(const char* version) {
  library_version = version;
  int level = 0;
  int level_after = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  const bool answer = mpi_takes_cuda_memory();
  MPI_Query_thread(&level_after);
  EXPECT_EQ(level_after, level);
  MPI_Finalize();
  return answer;
}

#ifdef TEST_AS_MPICH
TEST(GpuSupport, OfMpichComesFromTheQueryThatDoesNotAbort) { EXPECT_TRUE(answer_of("MPICH Version: 3.4.1")); }
#else
TEST(GpuSupport, OfOpenMpi4NeedsItsSettingToo) {
  setenv("OMPI_MCA_opal_cuda_support", "0", 1);
  EXPECT_FALSE(answer_of("Open MPI v4.1.6, package: Open MPI"));
}

TEST(GpuSupport, OfOpenMpi5IsWhatItsQuerySays) {
  EXPECT_TRUE(answer_of("Open MPI v5.0.11, package: Open MPI"));
}
#endif

}  // namespace
}  // namespace twinmem::mpi::detail
