#include "transport/ipc_trial.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <random>

#include "comm/never_destroyed.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {
namespace {

struct MappedTrialBuffer {
  SharedHandle handle;
  int device;
  PeerMapping memory;
};

struct TrialBuffers {
  std::mutex mutex;  ///< is taken while no other lock is held
  std::map<int, TrialBuffer> own_by_device;
  std::list<MappedTrialBuffer> mapped;
};

}  // namespace

TrialBuffer trial_buffer(int device) {
  auto& buffers = never_destroyed<TrialBuffers>();
  const std::scoped_lock lock(buffers.mutex);
  TrialBuffer& found = buffers.own_by_device[device];
  if (found.token != 0) return found;
  const std::uint64_t token = std::uint64_t{std::random_device()()} << 1U | 1U;
  DeviceBuffer buffer = DeviceBuffer::shared_if_possible(sizeof token, device);
  if (buffer.data() == nullptr) return {};
  runtime().copier.copy({Side::Device, HostMemory::Pageable, device},
                        Copy{buffer.data(), &token, sizeof token}, {});
  found = {buffer.handle(), token};
  buffer.keep_for_ever();
  return found;
}

bool can_read(const TrialBuffer& theirs, int device) {
  if (theirs.token == 0) return false;
  auto& buffers = never_destroyed<TrialBuffers>();
  const std::scoped_lock lock(buffers.mutex);
  auto mapped = std::ranges::find_if(buffers.mapped, [&](const MappedTrialBuffer& known) {
    return known.handle == theirs.handle && known.device == device;
  });
  if (mapped == buffers.mapped.end()) {
    PeerMapping memory = map_peer_buffer(theirs.handle, device);
    if (!memory) return false;
    mapped = buffers.mapped.insert(mapped, {theirs.handle, device, std::move(memory)});
  }
  std::uint64_t token = 0;
  runtime().copier.copy({Side::Host, HostMemory::Pageable, device},
                        Copy{&token, mapped->memory.get(), sizeof token}, {});
  return token == theirs.token;
}

void unmap_trial_buffers() noexcept {
  std::list<MappedTrialBuffer> mapped;  // It is destroyed after the lock has been released.
  auto& buffers = never_destroyed<TrialBuffers>();
  const std::scoped_lock lock(buffers.mutex);
  mapped.swap(buffers.mapped);
}

}  // namespace twinmem::mpi::detail
