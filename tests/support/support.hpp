#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <twinmem/twinmem.hpp>

namespace twinmem::test {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

using Bytes = std::vector<std::uint8_t>;

inline MemoryManager& manager() { return MemoryManager::instance(); }

// These read TWINMEM_BACKEND, and so do not start twinmem.
bool on_backend(std::string_view name);
inline bool discrete() { return !on_backend("cpu"); }
/// Whether a budget of a MiB or two is soon reached. Check mode adds 64 pages to it, which may be more.
bool small_budgets_bind();
bool on_real_gpu();
/// Managed memory can hang a shared card, so on a real one it is used only if TEST_MANAGED_MEMORY is set.
bool managed_allowed();
/// System memory lets simulated kernels reach all host memory, so it has runs of its own, which set
/// TEST_SYSTEM_MEMORY. It is never used on a real card.
bool system_memory_allowed();

/// Kernels that twinmem does not know of: `to[i] = from[i] * times + plus`.
struct Transform {
  std::uint8_t* to;
  const std::uint8_t* from;
  std::size_t count;
  std::uint8_t times;
  std::uint8_t plus;
};
void launch(const Transform& transform, Stream stream);
inline void device_set(std::uint8_t* to, std::size_t count, std::uint8_t value, Stream stream) {
  launch({to, to, count, 0, value}, stream);
}
/// A kernel in which each of `count` threads asks an arena for `bytes`.
struct Requests {
  ArenaRef arena;
  void** results;
  std::size_t count;
  std::size_t bytes;
};
void take_from(const Requests& requests, Stream stream);
/// Holds a stream up for long enough that the host overtakes it. Simulated streams always lag.
void stall(Stream stream, int microseconds = 20000);

/// Late work on a stream, which says whether it has run.
class LateWork {
 public:
  explicit LateWork(Stream stream) {
    stall(stream);
    stream.enqueue([over = over_] { *over = true; });
  }
  bool over() const { return *over_; }

 private:
  std::shared_ptr<std::atomic<bool>> over_ = std::make_shared<std::atomic<bool>>(false);
};

/// Holds a stream up until it is lifted, or for ten seconds.
class Barrier {
 public:
  explicit Barrier(Stream stream);
  Barrier(const Barrier&) = delete;
  Barrier& operator=(const Barrier&) = delete;
  ~Barrier() { lift(); }

  /// False if it had given way already, so that something must have waited for the stream.
  bool lift() { return !lifted_->exchange(true); }

 private:
  std::shared_ptr<std::atomic<bool>> lifted_ = std::make_shared<std::atomic<bool>>(false);
};

/// Set by the program that has real kernels.
struct GpuKernels {
  void (*transform)(const Transform&, CUstream_st*) = nullptr;
  void (*spin)(int microseconds, CUstream_st*) = nullptr;
  void (*take)(const Requests&, CUstream_st*) = nullptr;
};
GpuKernels& gpu_kernels() noexcept;

/// What is at an address, once all work is over.
Bytes peek(const std::uint8_t* data, std::size_t count);
Bytes pattern(std::size_t count, unsigned seed = 1);
inline Bytes host_bytes(const std::uint8_t* data, std::size_t count) { return {data, data + count}; }

/// Bytes copied between mirrors since it was made.
class Traffic {
 public:
  std::size_t up() const { return manager().stats().bytes_to_device - start_.bytes_to_device; }
  std::size_t down() const { return manager().stats().bytes_to_host - start_.bytes_to_host; }

 private:
  Stats start_ = manager().stats();
};

/// Collects warnings while it lives.
class Warnings {
 public:
  Warnings();
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings() { set_warning_handler(std::move(previous_)); }

  const std::vector<std::string>& lines() const { return lines_; }

 private:
  std::vector<std::string> lines_;
  WarningHandler previous_;
};

testing::AssertionResult mentions(std::string_view text, std::initializer_list<std::string_view> parts);

template <class Exception>
testing::AssertionResult throws(const std::function<void()>& work,
                                std::initializer_list<std::string_view> parts = {}) {
  try {
    work();
  } catch (const Exception& error) {
    return mentions(error.what(), parts);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

/// Runs `body` in a new process, in which twinmem has not started. The test must not start it before this.
void in_fresh_process(const std::function<void()>& body);
inline void with_config(const Config& config, const std::function<void()>& body) {
  in_fresh_process([&] {
    initialize(config);
    body();
  });
}

/// Starts twinmem. False, with a message, if the cuda backend is wanted and there is no GPU.
bool backend_available();

/// For tests that run on each kind with two sides.
class EachKind : public testing::TestWithParam<AllocKind> {
 protected:
  void SetUp() override;
  void TearDown() override;
  static AllocOptions options() { return {.kind = GetParam()}; }
  static bool copies();
};
inline const auto two_sided_kinds = testing::Values(AllocKind::HostPinned, AllocKind::HostAligned,
                                                    AllocKind::Mapped, AllocKind::Unified, AllocKind::System);
std::string kind_name(const testing::TestParamInfo<AllocKind>& info);

}  // namespace twinmem::test
