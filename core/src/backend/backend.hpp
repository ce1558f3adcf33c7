#pragma once

#include <memory>
#include <utility>

#include <twinmem/config.hpp>

#include "backend/backend_traits.hpp"
#include "backend/device_api.hpp"
#include "backend/graph_api.hpp"
#include "backend/launch_api.hpp"
#include "backend/memory_api.hpp"
#include "backend/profiler_api.hpp"
#include "backend/stream_api.hpp"

namespace twinmem::detail {

class CommunicationApi;  // Only the MPI library uses it, so `backends/communication` defines it.

/// Holds one backend's implementation of each part of a GPU's API. In all parts, the functions are
/// thread-safe, a failure throws `Error` unless the result reports it, a stream is never null, and a call
/// leaves the thread's current device alone unless changing it is its job.
class Backend {
 public:
  /// A part may refer to those before it.
  struct Parts {
    std::unique_ptr<DeviceApi> devices;
    std::unique_ptr<StreamApi> streams;
    std::unique_ptr<EventApi> events;
    std::unique_ptr<MemoryApi> memory;
    std::unique_ptr<LaunchApi> launches;
    std::unique_ptr<GraphApi> graphs;
    std::unique_ptr<ProfilerApi> profiler;
    std::shared_ptr<CommunicationApi> communication;  ///< A `unique_ptr` would need the complete type here.
  };

  Backend(const BackendTraits& traits, Parts parts) : traits_(traits), parts_(std::move(parts)) {}

  const BackendTraits& traits() const { return traits_; }
  DeviceApi& devices() const { return *parts_.devices; }
  StreamApi& streams() const { return *parts_.streams; }
  EventApi& events() const { return *parts_.events; }
  MemoryApi& memory() const { return *parts_.memory; }
  LaunchApi& launches() const { return *parts_.launches; }
  GraphApi& graphs() const { return *parts_.graphs; }
  ProfilerApi& profiler() const { return *parts_.profiler; }
  CommunicationApi& communication() const { return *parts_.communication; }

 private:
  BackendTraits traits_;
  Parts parts_;
};

/// Returns the backend of the process's runtime, which it starts if need be.
Backend& runtime_backend();

/// Returns the backend that the settings select. `backends/select.cpp` defines it.
std::unique_ptr<Backend> make_backend(const Config& config);

}  // namespace twinmem::detail
