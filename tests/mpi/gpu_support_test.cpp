// The real MPI, with the queries of another in front of it. The answer is kept, so each test needs its own
// run.
#include "comm/gpu_support.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <mpi.h>

#include <cstdlib>
#include <cstring>

#include "comm/ucx_library.hpp"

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

#ifdef TEST_AS_MPICH

/// Asks in a process of its own, in which that variable is 1.
void expect_answer(const char* version, GpuSupport expected, const char* variable = nullptr) {
  const auto ask = [&] {
    library_version = version;
    if (variable != nullptr) setenv(variable, "1", 1);
    std::_Exit(static_cast<int>(gpu_support_of_mpi()));
  };
  EXPECT_EXIT(ask(), testing::ExitedWithCode(static_cast<int>(expected)), "") << version;
}

TEST(GpuSupport, OfMpichIsNotTrustedWhileItKeepsStaleIpcHandles) {
  for (const char* version : {"MPICH Version: 3.4.1", "MPICH Version:\t4.1\n", "MPICH Version:      4.3.0\n"})
    expect_answer(version, GpuSupport::StaleIpcHandles);
  for (const char* version : {"MPICH Version:      4.3.1\n", "MPICH Version:      5.0b1\n"})
    expect_answer(version, GpuSupport::Complete);
}

TEST(GpuSupport, OfMpichFromCrayNeedsItsVariable) {
  const char* const cray = "MPI VERSION    : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)";
  unsetenv("MPICH_GPU_SUPPORT_ENABLED");
  expect_answer(cray, GpuSupport::OffInCrayMpich);
  expect_answer(cray, GpuSupport::Complete, "MPICH_GPU_SUPPORT_ENABLED");
}

TEST(GpuSupport, OfMpichUnderAnotherNameIsNotKnown) {
  expect_answer("MVAPICH Version: 3.0", GpuSupport::UnknownPath);
}

#ifdef TEST_UCX_DOUBLE
TEST(GpuSupport, OfMpichOverUcxIsWhatUcxSays) {
  if (ucx::is_loaded()) GTEST_SKIP() << "this MPI is linked to the real UCX";
  const char* const version = "MPICH Version:      4.3.2\nMPICH Device:       ch4:ucx\n";
  expect_answer(version, GpuSupport::UnknownPath);
  ASSERT_NE(dlopen(TEST_UCX_DOUBLE, RTLD_NOW | RTLD_LOCAL), nullptr);
  expect_answer(version, GpuSupport::UcxLacksCuda);
  expect_answer(version, GpuSupport::Complete, "TEST_UCX_HAS_CUDA");
}
#endif

#else

GpuSupport answer_of(const char* version, const char* layer) {
  library_version = version;
  setenv("OMPI_MCA_pml", layer, 1);
  int level = 0;
  int level_after = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  const GpuSupport answer = gpu_support_of_mpi();
  MPI_Query_thread(&level_after);
  EXPECT_EQ(level_after, level);
  MPI_Finalize();
  return answer;
}

TEST(GpuSupport, OfOpenMpi4NeedsItsSettingToo) {
  setenv("OMPI_MCA_opal_cuda_support", "0", 1);
  EXPECT_EQ(answer_of("Open MPI v4.1.6, package: Open MPI", "ob1"), GpuSupport::NotReported);
}

TEST(GpuSupport, OfOpenMpi5WithItsOwnTransportsIsWhatItsQuerySays) {
  EXPECT_EQ(answer_of("Open MPI v5.0.11, package: Open MPI", "ob1"), GpuSupport::Complete);
}

/// The real UCX, with its CUDA transports left out.
TEST(GpuSupport, OfUcxBeneathOpenMpiCountsToo) {
  setenv("UCX_TLS", "self,sm", 1);
  setenv("OMPI_MCA_pml_ucx_tls", "any", 1);
  setenv("OMPI_MCA_pml_ucx_devices", "any", 1);
  const GpuSupport answer = answer_of("Open MPI v5.0.11, package: Open MPI", "ucx");
  EXPECT_EQ(answer, GpuSupport::UcxLacksCuda);
}

#endif

}  // namespace
}  // namespace twinmem::mpi::detail
