#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

#include "cuda/handlers/driver.hpp"

namespace twinmem::interpose::cuda {

/// Makes the report's measurements in one of the program's contexts, which must be current. The driver
/// destroys its stream, events and memory with the context. The class is thread-safe.
class ContextDevice final : public detail::MeasuredDevice {
 public:
  explicit ContextDevice(std::uint64_t context_id)
      : context_id_(std::make_shared<const std::uint64_t>(context_id)) {}

  std::unique_ptr<detail::StreamTimer> start_timer(NativeStream stream) noexcept override;
  bool may_block() override { return detail::interception::may_block(); }
  NativeStream own_stream() override;
  void synchronize(NativeStream stream) override;

 protected:
  std::byte* allocate(Side side, std::size_t bytes) override;
  void free_device_memory(std::byte* memory, std::size_t bytes) noexcept override;
  detail::StreamId id_of(NativeStream stream) override;
  void copy(const detail::Copy& copy, NativeStream stream) override;
  void enqueue(NativeStream stream, std::function<void()> host_work) override;

 private:
  std::shared_ptr<const std::uint64_t>
      context_id_;  // A timer learns from its expiry that the events are gone.
  std::once_flag stream_created_;
  NativeStream stream_ = nullptr;
};

}  // namespace twinmem::interpose::cuda
