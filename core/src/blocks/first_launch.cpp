#include "blocks/first_launch.hpp"

#include <fmt/core.h>

#include <mutex>
#include <new>
#include <unordered_set>
#include <utility>

#include <twinmem/error.hpp>

#include "base/released_ranges.hpp"
#include "blocks/blocks.hpp"

namespace twinmem::detail {
namespace {

/// Logs the addresses that are released while any graph awaits its first launch. The class is thread-safe.
class ReleaseLog {
 public:
  /// Returns the number of releases so far.
  std::uint64_t add_reader() {
    const std::scoped_lock lock(mutex_);
    ++readers_;
    newer_blocks_ = {};
    return ranges_.count();
  }
  void remove_reader() noexcept {
    const std::scoped_lock lock(mutex_);
    if (--readers_ != 0) return;
    ranges_.forget_all();
    newer_blocks_.clear();
  }

  void add(const Range& range) noexcept {
    const std::scoped_lock lock(mutex_);
    if (readers_ != 0 && newer_blocks_.erase(range.begin) == 0) ranges_.add(range);
  }
  /// If a graph's work allocated the block, earlier releases at its address are forgotten, so that the work
  /// may use it.
  void add_block(const Range& range, bool made_by_work) noexcept {
    const std::scoped_lock lock(mutex_);
    if (readers_ == 0) return;
    try {
      if (made_by_work) ranges_.forget(range);
      newer_blocks_.insert(range.begin);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a launch then throws, which is safe
    }
  }

  const ReleasedRanges& ranges() const { return ranges_; }

 private:
  Mutex<LockRank::ReleaseLog> mutex_;
  std::size_t readers_ = 0;
  ReleasedRanges ranges_;
  /// These blocks were allocated after every waiting graph was made, so their releases are not logged.
  std::unordered_set<std::uintptr_t> newer_blocks_;
};

ReleaseLog& release_log() noexcept {
  // The log is never destroyed, since a static graph may outlive it.
  alignas(ReleaseLog) static std::array<std::byte, sizeof(ReleaseLog)> storage;
  static auto* const log = new (storage.data()) ReleaseLog;
  return *log;
}

Range addresses(const void* first, std::size_t bytes) {
  return {address_of(first), address_of(first) + bytes};
}

thread_local FirstLaunch* threads_first_launch = nullptr;

}  // namespace

FirstLaunch::FirstLaunch(const Registry& registry, Blocks& blocks)
    : registry_(registry), blocks_(blocks), earlier_releases_(release_log().add_reader()) {}

FirstLaunch::~FirstLaunch() { release_log().remove_reader(); }

std::vector<FirstLaunch::Use> FirstLaunch::run(const std::function<void()>& work) {
  if (release_log().ranges().is_incomplete_since(earlier_releases_))
    throw OutOfMemory("twinmem: launch of a Graph: host memory ran out since it was made; make it again");
  uses_.clear();
  FirstLaunch* const outer = std::exchange(threads_first_launch, this);
  const auto finish = [&] {
    threads_first_launch = outer;
    for (const void* const block : std::exchange(set_aside_, {})) blocks_.release(block, {});
  };
  try {
    work();
  } catch (...) {
    finish();
    throw;
  }
  finish();
  return std::exchange(uses_, {});
}

[[gnu::noinline]] void FirstLaunch::check_use(const void* first, std::size_t bytes) {
  FirstLaunch* const launch = threads_first_launch;
  if (launch == nullptr || bytes == 0) return;
  if (release_log().ranges().any_since(launch->earlier_releases_, addresses(first, bytes))) {
    throw InvalidPointer(
        fmt::format("twinmem: launch of a Graph: its work uses {} at {}, which has been released or resized "
                    "since the graph was made; make it again",
                    format_bytes(bytes), first));
  }
  if (const BlockView block = launch->registry_.find(first)) {
    const std::size_t begin = block.offset_of(first);
    launch->uses_.push_back({block, {begin, begin + std::min(bytes, block.bytes - begin)}});
  }
}

[[gnu::noinline]] void FirstLaunch::log_release(const void* first, std::size_t bytes) noexcept {
  release_log().add(addresses(first, bytes));
}

[[gnu::noinline]] void FirstLaunch::log_new_block(const void* first, std::size_t bytes) noexcept {
  if (first != nullptr) release_log().add_block(addresses(first, bytes), threads_first_launch != nullptr);
}

bool FirstLaunch::set_aside(const void* first, std::size_t bytes) {
  FirstLaunch* const launch = threads_first_launch;
  if (launch == nullptr || first == nullptr ||
      !release_log().ranges().any_since(launch->earlier_releases_, addresses(first, bytes)))
    return false;
  try {
    launch->set_aside_.push_back(first);
  } catch (...) {
    launch->blocks_.release(first, {});
    throw;
  }
  release_log().add_block(addresses(first, bytes), false);
  return true;
}

}  // namespace twinmem::detail
