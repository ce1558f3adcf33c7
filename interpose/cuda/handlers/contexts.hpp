#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "cuda/handlers/context_device.hpp"
#include "cuda/handlers/staging_buffers.hpp"

namespace twinmem::interpose::cuda {

/// Holds what twinmem has created in one of the program's contexts. The driver destroys all of it with the
/// context, so the destructor makes no call. The class is thread-safe.
class Context {
 public:
  Context(ContextHandle handle, std::uint64_t id) : id_(id), staging_buffers_(handle), measured_device_(id) {}

  /// A primary context keeps its handle across a reset, but gets a new id.
  std::uint64_t id() const { return id_; }
  StagingBufferPool& staging_buffers() { return staging_buffers_; }
  ContextDevice& measured_device() { return measured_device_; }

  // The context must be current for these functions.

  /// Returns the stream on which cached allocations are zeroed, or null if it cannot be created.
  NativeStream zeroing_stream();
  /// Waits for the context's work by freeing a small allocation, and returns false if it has not waited. The
  /// wait thus follows the driver's own rules for a free. `cuCtxSynchronize` would invalidate every open
  /// capture.
  bool wait_by_freeing(Address memory);

 private:
  enum class Answer : std::uint8_t { Unknown, Yes, No };

  bool test_that_free_waits(Address memory);

  std::uint64_t id_;
  StagingBufferPool staging_buffers_;
  ContextDevice measured_device_;
  std::once_flag stream_created_;
  NativeStream zeroing_stream_ = nullptr;
  std::atomic<Answer> free_waits_ = Answer::Unknown;
};

/// Knows which contexts the process has. The class is thread-safe.
class Contexts {
 public:
  /// Returns the thread's context. Returns null if it has none, or if a kernel's fault has made it unusable.
  std::shared_ptr<Context> current();
  bool are_several() const noexcept { return count_ > 1; }

  /// `primary_of` is the device whose primary context this is, if it is one.
  void add(ContextHandle handle, std::optional<int> primary_of);
  void remove(ContextHandle handle);
  void remove_primary_of(int device);

 private:
  struct Entry {
    std::optional<int> primary_of;
    std::shared_ptr<Context> context;
  };

  std::mutex mutex_;
  std::map<ContextHandle, Entry> entries_;
  std::atomic<std::size_t> count_ = 0;
};

}  // namespace twinmem::interpose::cuda
