// Check mode hooks the real driver, so these tests cannot run on the double.
#include <cuda_runtime_api.h>

#include <algorithm>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

TEST(CheckOnAGpu, SeesTheProgramsOwnLaunchesWaitsAndCopies) {
  with_config({.check = true}, [] {
    for (const AllocKind kind : {AllocKind::HostPinned, AllocKind::HostAligned}) {
      const Warnings warnings;
      Array<std::uint8_t> u(mib, {.kind = kind, .label = kind == AllocKind::HostPinned ? "u" : "v"});
      const volatile std::uint8_t* const values = u.data();
      cudaStream_t stream = nullptr;
      EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
      std::ranges::fill(u, 0);
      for (std::uint8_t step = 1; step < 4; ++step) {
        u[0] = step;
        EXPECT_EQ(cudaMemcpy(u.device_data(), u.data(), mib, cudaMemcpyHostToDevice), cudaSuccess);
        u[1] = step;
        EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
        device_set(u.device_data() + 8, mib - 8, step, stream);
        EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
        EXPECT_EQ(cudaMemcpy(&u[8], u.device_data() + 8, mib - 8, cudaMemcpyDeviceToHost), cudaSuccess);
        EXPECT_EQ(values[0] + values[1] + values[mib - 1], 3 * step);
      }
      EXPECT_EQ(warnings.lines(), std::vector<std::string>());
      device_set(u.device_data() + 8, mib - 8, 9, stream);
      EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
      EXPECT_EQ(+values[mib - 1], 3);
      ASSERT_EQ(warnings.lines().size(), 1);
      EXPECT_TRUE(mentions(warnings.lines()[0], {"reads byte 1048575"}));
    }
  });
}

}  // namespace
}  // namespace twinmem::test
