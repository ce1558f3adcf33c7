#include "sim/sim_backend.hpp"

#include "sim/sim_communication.hpp"
#include "sim/sim_events.hpp"
#include "sim/sim_launches.hpp"

namespace twinmem::detail {
namespace {

/// Returns a part of the running backend as its simulated type. Throws `Error` on any other backend.
template <class Simulated, class Api>
Simulated& as_simulated(Api& part) {
  auto* const simulated = dynamic_cast<Simulated*>(&part);
  if (simulated == nullptr)
    throw Error("twinmem: twinmem::sim needs the sim backend; set TWINMEM_BACKEND=sim");
  return *simulated;
}

Faults& running_faults() { return as_simulated<SimDevices>(runtime_backend().devices()).faults(); }

}  // namespace

std::unique_ptr<Backend> make_sim_backend(const Config& config) {
  auto devices = std::make_unique<SimDevices>(config.sim_capacity);
  auto streams = std::make_unique<SimStreams>(*devices, config.sim_seed);
  auto memory = std::make_unique<SimMemory>(*streams, config.sim_devices, config.sim_capacity);
  Backend::Parts parts;
  parts.events = std::make_unique<SimEvents>(*streams);
  parts.launches = std::make_unique<SimLaunches>(*streams, *memory);
  parts.graphs = std::make_unique<SimGraphs>(*streams);
  parts.profiler = std::make_unique<SimProfiler>(*streams);
  parts.communication = std::make_shared<SimCommunication>(*streams, *memory);
  parts.devices = std::move(devices);
  parts.streams = std::move(streams);
  parts.memory = std::move(memory);
  return std::make_unique<Backend>(
      BackendTraits{.name = "sim", .device_count = config.sim_devices, .simulated = true}, std::move(parts));
}

}  // namespace twinmem::detail

namespace twinmem::sim {

void inject(const Failure& failure) { detail::running_faults().inject(failure); }

std::size_t calls(Call call) { return detail::running_faults().calls(call); }

std::vector<Advice> advice_at(const void* ptr) {
  return detail::as_simulated<detail::SimMemory>(detail::runtime_backend().memory()).advice().at(ptr);
}

}  // namespace twinmem::sim
