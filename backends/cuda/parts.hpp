// Each of these functions makes one part of the CUDA backend, and is defined in the file of that part's name.
#pragma once

#include <memory>

#include "backend/backend.hpp"

namespace twinmem::detail::cuda {

std::unique_ptr<DeviceApi> make_devices();
std::unique_ptr<StreamApi> make_streams();
std::unique_ptr<EventApi> make_events();
/// Up to `threads` threads fault in the pages of new pinned memory.
std::unique_ptr<MemoryApi> make_memory(const BackendTraits& traits, int threads);
std::unique_ptr<LaunchApi> make_launches();
std::unique_ptr<GraphApi> make_graphs();
std::unique_ptr<ProfilerApi> make_profiler();
std::shared_ptr<CommunicationApi> make_communication(MemoryApi& memory);

/// Implements `CommunicationApi::build_graph`.
std::unique_ptr<GraphExec> build_graph(NativeStream stream, const std::function<void()>& work);

}  // namespace twinmem::detail::cuda
