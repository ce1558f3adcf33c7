#include "machine.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace libcuda_double {
namespace {

std::size_t round_up(std::size_t value, std::size_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

CUcontext& current_context() {
  thread_local CUcontext context = nullptr;
  return context;
}

CUstreamCaptureMode& capture_mode() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

CUdeviceptr Machine::find_gap(const Mapping& mapping, std::size_t bytes) const {
  CUdeviceptr gap = mapping.start;
  const CUdeviceptr end = mapping.start + mapping.bytes;
  for (auto next = allocations_.lower_bound(gap); next != allocations_.end() && next->first < end; ++next) {
    if (next->first - gap >= bytes) return gap;
    gap = next->first + round_up(next->second.bytes, 512);
  }
  return end - gap >= bytes ? gap : 0;
}

CUresult Machine::allocate(CUdeviceptr* memory, std::size_t bytes, bool is_pinned, unsigned flags) {
  if (memory == nullptr || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > capacity) return CUDA_ERROR_OUT_OF_MEMORY;
  auto mapping = std::ranges::find_if(mappings_, [&](const Mapping& each) {
    return each.bytes == 2 * mib && each.context == current_context() && each.is_pinned == is_pinned &&
           each.flags == flags && find_gap(each, bytes) != 0;
  });
  if (mapping == mappings_.end()) {
    const std::size_t mapped_bytes = round_up(bytes, 2 * mib);
    if (!is_pinned && mapped_bytes > free_bytes(current_context()->device)) return CUDA_ERROR_OUT_OF_MEMORY;
    void* const pages = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    mapping = mappings_.insert(mapping, {reinterpret_cast<CUdeviceptr>(pages), mapped_bytes,
                                         current_context(), is_pinned, flags, ++last_id_});
  }
  *memory = find_gap(*mapping, bytes);
  allocations_[*memory] = {*memory, bytes, ++last_id_, &*mapping};
  return CUDA_SUCCESS;
}

CUresult Machine::free(CUdeviceptr memory, bool is_pinned) {
  const auto found = allocations_.find(memory);
  if (found == allocations_.end() || found->second.mapping->is_pinned != is_pinned)
    return CUDA_ERROR_INVALID_VALUE;
  allocations_.erase(found);
  unmap_unused();
  return CUDA_SUCCESS;
}

void Machine::unmap_unused() {
  mappings_.remove_if([&](const Mapping& mapping) {
    return find_gap(mapping, mapping.bytes) != 0 && munmap(pointer(mapping.start), mapping.bytes) == 0;
  });
}

Allocation* Machine::find(CUdeviceptr address) {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  Allocation& before = std::prev(after)->second;
  return address - before.start < before.bytes ? &before : nullptr;
}

std::size_t Machine::free_bytes(CUdevice device) const {
  std::size_t bytes = capacity;
  for (const Mapping& mapping : mappings_) {
    if (!mapping.is_pinned && mapping.context->device == device) bytes -= mapping.bytes;
  }
  return bytes;
}

void Machine::start(CUctx_st& context, CUdevice device) {
  context.device = device;
  if (context.id == 0) context.id = ++last_id_;
}

void Machine::destroy(CUctx_st& context) {
  wait_for(&context);
  std::erase_if(allocations_, [&](const auto& entry) { return entry.second.mapping->context == &context; });
  unmap_unused();
  streams_.remove_if([&](const CUstream_st& each) { return each.context == &context; });
  context.id = 0;
  context.has_failed = false;
}

CUstream Machine::create_stream(bool is_blocking) {
  return &streams_.emplace_front(CUstream_st{current_context(), is_blocking});
}

CUstream Machine::stream(CUstream handle) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
    const auto is_it = [&](const CUstream_st& each) { return &each == handle; };
    if (std::ranges::none_of(streams_, is_it)) std::abort();  // The driver would crash too.
    return handle;
  }
  const std::thread::id thread =
      handle == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id();
  CUstream& found = default_streams_[{current_context()->id, thread}];
  if (found == nullptr) found = create_stream(true);
  return found;
}

void Machine::submit(CUstream to, std::function<void()> work) {
  if (to->is_capturing) return;  // No test launches the graph.
  CUstream legacy = stream(CU_STREAM_LEGACY);
  for (CUstream_st& other : streams_) {
    const bool comes_first = to == legacy ? other.is_blocking : to->is_blocking && &other == legacy;
    if (comes_first && &other != to && other.context == to->context) run(&other);
  }
  to->work.push_back(std::move(work));
}

void Machine::run(CUstream stream, std::size_t position) {
  for (; stream->finished < position; ++stream->finished, stream->work.pop_front()) stream->work.front()();
}

void Machine::wait_for(CUcontext context) {
  for (CUstream_st& each : streams_) {
    if (each.context == context) run(&each);
  }
}

bool Machine::breaks_captures() {
  bool breaks = false;
  for (CUstream_st& each : streams_) {
    if (!each.is_capturing || each.mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
        capture_mode() == CU_STREAM_CAPTURE_MODE_RELAXED)
      continue;
    const bool both_are_global =
        each.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture_mode() == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (both_are_global || each.capturing_thread == std::this_thread::get_id())
      breaks = each.is_invalidated = true;
  }
  return breaks;
}

}  // namespace libcuda_double
