#include "base/out_of_memory.hpp"

#include <atomic>
#include <utility>

#include <twinmem/error.hpp>

namespace twinmem::detail {
namespace {

constinit std::atomic<OutOfMemoryListener*> out_of_memory_listener = nullptr;

}  // namespace

void set_out_of_memory_listener(OutOfMemoryListener* listener) noexcept { out_of_memory_listener = listener; }

void throw_out_of_memory(const FailedRequest& request, std::string message) {
  if (OutOfMemoryListener* const listener = out_of_memory_listener) listener(request, message);
  throw OutOfMemory(std::move(message));
}

}  // namespace twinmem::detail
