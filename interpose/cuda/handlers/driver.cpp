#include "cuda/handlers/driver.hpp"

#include <array>
#include <atomic>

#include "base/warnings.hpp"

namespace twinmem::interpose::cuda {
namespace {

constinit std::atomic<const Driver*> loaded_driver = nullptr;

/// Returns the name of a function that the driver lacks, or null.
const char* find_functions(Driver& functions, FindOriginal* find_original) {
  const char* missing = nullptr;
  const auto find = [&]<class Function>(Function*& function, const char* symbol) {
    function = reinterpret_cast<Function*>(find_original(symbol));
    if (function == nullptr) missing = symbol;
  };
  find(functions.current_context, "cuCtxGetCurrent");
  find(functions.set_current_context, "cuCtxSetCurrent");
  find(functions.context_id, "cuCtxGetId");
  find(functions.current_device, "cuCtxGetDevice");
  find(functions.primary_context_state, "cuDevicePrimaryCtxGetState");
  find(functions.device_attribute, "cuDeviceGetAttribute");
  find(functions.allocate, "cuMemAlloc_v2");
  find(functions.free, "cuMemFree_v2");
  find(functions.allocate_pinned, "cuMemHostAlloc");
  find(functions.free_pinned, "cuMemFreeHost");
  find(functions.memory_info, "cuMemGetInfo_v2");
  find(functions.pointer_attributes, "cuPointerGetAttributes");
  find(functions.fill, "cuMemsetD8Async");
  find(functions.copy, "cuMemcpyAsync");
  find(functions.create_stream, "cuStreamCreate");
  find(functions.synchronize_stream, "cuStreamSynchronize");
  find(functions.stream_id, "cuStreamGetId");
  find(functions.stream_is_capturing, "cuStreamIsCapturing");
  find(functions.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  find(functions.launch_host_function, "cuLaunchHostFunc");
  find(functions.create_event, "cuEventCreate");
  find(functions.record_event, "cuEventRecord");
  find(functions.synchronize_event, "cuEventSynchronize");
  find(functions.elapsed_time, "cuEventElapsedTime");
  find(functions.destroy_event, "cuEventDestroy_v2");
  return missing;
}

// These are values of `CUpointer_attribute`.
constexpr int memory_type_attribute = 2;
constexpr int buffer_id_attribute = 7;
constexpr int is_managed_attribute = 8;
constexpr int device_ordinal_attribute = 9;
constexpr int range_start_attribute = 11;
constexpr int range_size_attribute = 12;
constexpr int mapping_size_attribute = 18;
constexpr int mapping_base_attribute = 19;
constexpr int memory_block_id_attribute = 20;

}  // namespace

// The function takes no lock, because `find_original` takes the loader's.
bool find_driver_functions(FindOriginal* find_original) noexcept {
  if (loaded_driver != nullptr) return true;
  Driver functions = {};
  if (const char* const missing = find_functions(functions, find_original)) {
    static constinit std::atomic<bool> has_warned = false;
    if (!has_warned.exchange(true))
      detail::warn(
          "the program's CUDA calls go to the driver unchanged, since it is older than CUDA 12 and lacks",
          missing);
    return false;
  }
  static const Driver first = functions;
  loaded_driver = &first;
  return true;
}

const Driver& driver() noexcept { return *loaded_driver.load(std::memory_order_acquire); }

PointerInfo pointer_info(Address address) noexcept {
  constexpr int device_memory = 2;  // This is CU_MEMORYTYPE_DEVICE.
  static constexpr std::array attributes = {
      memory_type_attribute,  is_managed_attribute,   device_ordinal_attribute,
      buffer_id_attribute,    range_start_attribute,  range_size_attribute,
      mapping_base_attribute, mapping_size_attribute, memory_block_id_attribute};
  PointerInfo info = {};
  int type = 0;
  int is_managed = 0;
  std::array<void*, attributes.size()> values = {
      &type,       &is_managed,         &info.device,        &info.buffer_id, &info.start,
      &info.bytes, &info.mapping_start, &info.mapping_bytes, &info.mapping_id};
  if (driver().pointer_attributes(attributes.size(), attributes.data(), values.data(), address) !=
          Result::Success ||
      type == 0)
    return {};
  info.is_known = true;
  info.is_plain_device_memory = type == device_memory && is_managed == 0;
  info.is_pinned = type != device_memory && is_managed == 0;
  return info;
}

std::uint64_t buffer_id_of(Address address) noexcept {
  std::uint64_t id = 0;
  void* value = &id;
  return driver().pointer_attributes(1, &buffer_id_attribute, &value, address) == Result::Success ? id : 0;
}

bool is_being_captured(NativeStream stream) noexcept {
  int status = 0;
  return driver().stream_is_capturing(stream, &status) != Result::Success || status != 0;
}

int relax_capture_mode() noexcept {
  int mode = 2;  // This is CU_STREAM_CAPTURE_MODE_RELAXED.
  driver().exchange_capture_mode(&mode);
  return mode;
}

}  // namespace twinmem::interpose::cuda
