#include "support/support.hpp"

#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <thread>

namespace twinmem::test {

bool on_backend(std::string_view name) {
  const char* const chosen = std::getenv("TWINMEM_BACKEND");
  return chosen != nullptr && name == chosen;
}

GpuKernels& gpu_kernels() noexcept {
  static GpuKernels kernels;
  return kernels;
}

bool on_real_gpu() { return on_backend("cuda") && gpu_kernels().transform != nullptr; }

bool managed_allowed() { return !on_real_gpu() || std::getenv("TEST_MANAGED_MEMORY") != nullptr; }

void launch(const Transform& transform, Stream stream) {
  if (on_real_gpu()) {
    gpu_kernels().transform(transform, stream.native());
    return;
  }
  stream.enqueue([t = transform] {
    for (std::size_t i = 0; i < t.count; ++i)
      t.to[i] = static_cast<std::uint8_t>(t.times == 0 ? t.plus : (t.from[i] * t.times) + t.plus);
  });
}

void take_from(const Requests& requests, Stream stream) {
  if (on_real_gpu()) return gpu_kernels().take(requests, stream.native());
  if (on_backend("cuda")) {  // the double has no kernels but twinmem's
    stream.wait();
    for (std::size_t i = 0; i < requests.count; ++i)
      requests.results[i] = requests.arena.allocate<char>(requests.bytes);
    return;
  }
  stream.enqueue([r = requests] {
    for (std::size_t i = 0; i < r.count; ++i) r.results[i] = r.arena.allocate<char>(r.bytes);
  });
}

void stall(Stream stream, int microseconds) {
  if (on_real_gpu()) {
    gpu_kernels().spin(microseconds, stream.native());
  } else {
    stream.enqueue([] {});
  }
}

Barrier::Barrier(Stream stream) {
  stream.enqueue([lifted = lifted_] {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (!*lifted && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    *lifted = true;
  });
}

Bytes peek(const std::uint8_t* data, std::size_t count) {
  Bytes bytes(count);
  copy(bytes.data(), data, count);
  return bytes;
}

Bytes pattern(std::size_t count, unsigned seed) {
  Bytes bytes(count);
  std::uint32_t state = seed;
  for (std::uint8_t* byte = bytes.data(); count-- != 0; ++byte) {
    state = (state * 1664525U) + 1013904223U;
    *byte = static_cast<std::uint8_t>(state >> 24U);
  }
  return bytes;
}

Warnings::Warnings()
    : previous_(set_warning_handler([this](std::string_view line) { lines_.emplace_back(line); })) {}

testing::AssertionResult mentions(std::string_view text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (text.find(part) == std::string_view::npos) {
      return testing::AssertionFailure() << '"' << text << "\" does not mention \"" << part << '"';
    }
  }
  return testing::AssertionSuccess();
}

bool small_budgets_bind() {
  return discrete() && (std::getenv("TWINMEM_CHECK") == nullptr || getpagesize() == 4 * kib);
}

void in_fresh_process(const std::function<void()>& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_and_exit = [&] {
    try {
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    // Only standard error comes back from the child.
    const testing::TestResult& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    std::exit(result.Failed() ? 1 : 0);
  };
  EXPECT_EXIT(run_and_exit(), testing::ExitedWithCode(0), "");
}

bool backend_available() {
  try {
    manager();
    return true;
  } catch (const Error& error) {
    if (!mentions(error.what(), {"there is no"})) throw;
    std::cout << "Skipped: " << error.what() << '\n';
    return false;
  }
}

bool system_memory_allowed() { return !on_real_gpu() && std::getenv("TEST_SYSTEM_MEMORY") != nullptr; }

void EachKind::SetUp() {
  if (GetParam() == AllocKind::Unified && !managed_allowed())
    GTEST_SKIP() << "managed memory was not asked for";
  if (GetParam() == AllocKind::System && !system_memory_allowed())
    GTEST_SKIP() << "system memory was not asked for";
}

void EachKind::TearDown() { EXPECT_EQ(manager().debug_count(), 0U); }

bool EachKind::copies() {
  return discrete() && (GetParam() == AllocKind::HostPinned || GetParam() == AllocKind::HostAligned);
}

std::string kind_name(const testing::TestParamInfo<AllocKind>& info) {
  constexpr std::array names = {"HostAligned", "HostPinned", "Device", "Unified",
                                "Mapped",      "HostOnly",   "System"};
  return names.at(static_cast<std::size_t>(info.param));
}

}  // namespace twinmem::test
