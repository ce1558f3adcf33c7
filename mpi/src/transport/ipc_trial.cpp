#include "transport/ipc_trial.hpp"

#include <map>
#include <mutex>
#include <random>

#include "services/launches.hpp"

namespace twinmem::mpi::detail {

TrialBuffer trial_buffer(int device) {
  static constinit std::mutex mutex;  // It is taken while no other lock is held.
  static auto* const by_device = new std::map<int, TrialBuffer>;
  const std::scoped_lock lock(mutex);
  TrialBuffer& found = (*by_device)[device];
  if (found.token != 0) return found;
  const std::uint64_t token = std::uint64_t{std::random_device()()} << 1U | 1U;
  DeviceBuffer buffer = DeviceBuffer::shared_if_possible(sizeof token, device);
  if (buffer.data() == nullptr) return {};
  copy_across({Side::Device, device, {buffer.data(), &token, sizeof token}});
  found = {buffer.handle(), token};
  buffer.keep_for_ever();
  return found;
}

bool TrialReader::can_read(const TrialBuffer& theirs, int device) {
  if (theirs.token == 0) return false;
  const PeerMapping& memory = mappings_.emplace_back(map_peer_buffer(theirs.handle, device));
  if (!memory) return false;
  std::uint64_t token = 0;
  copy_across({Side::Host, device, {&token, memory.get(), sizeof token}});
  return token == theirs.token;
}

}  // namespace twinmem::mpi::detail
