#include "ipc.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <list>
#include <mutex>
#include <random>
#include <thread>

#include "base/warnings.hpp"
#include "comm/tags.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Below this, the driver packs several allocations into one block, which a handle would expose whole.
constexpr std::size_t driver_block = 2 * mib;

}  // namespace

DeviceBuffer::DeviceBuffer(std::size_t bytes, int device, bool shared) {
  Runtime& runtime = twinmem::detail::runtime();
  // A quarter of a power of two, so that growing a little at a time does not allocate each time.
  State state = {
      nullptr, round_up(bytes, std::max(driver_block, std::bit_floor(bytes) / 4)), device, shared, {}};
  const auto allocate = [&] {
    return static_cast<std::byte*>(shared
                                       ? runtime.backend->allocate_shared(state.bytes, device, state.handle)
                                       : runtime.backend->allocate(Space::Device, state.bytes, device));
  };
  runtime.streams.note_used(device);
  state.data = allocate();
  if (state.data == nullptr) {
    runtime.pools.trim();
    state.data = allocate();
  }
  if (state.data == nullptr) {
    throw OutOfMemory(
        fmt::format("twinmem: no room on device {} for a halo buffer of {}; TWINMEM_TRANSPORT=staged "
                    "needs none",
                    device, readable(state.bytes)));
  }
  state_ = state;
  runtime.pools.count_unpooled(static_cast<std::ptrdiff_t>(state_.bytes));
}

DeviceBuffer::~DeviceBuffer() {
  if (state_.data == nullptr) return;
  Runtime& runtime = twinmem::detail::runtime();
  if (state_.shared) {
    runtime.backend->deallocate_shared(state_.data, state_.device);
  } else {
    runtime.backend->deallocate(Space::Device, state_.data, state_.bytes, state_.device);
  }
  runtime.pools.count_unpooled(-static_cast<std::ptrdiff_t>(state_.bytes));
}

Sample sample(int device) {
  struct Samples {
    std::mutex mutex;
    std::map<int, Sample> by_device;
  };
  static auto* const samples = new Samples;  // their memory is never freed, so a peer may open it at any time
  const std::scoped_lock lock(samples->mutex);
  Sample& found = samples->by_device[device];
  if (found.token != 0) return found;
  Runtime& runtime = twinmem::detail::runtime();
  void* const memory = runtime.backend->allocate_shared(driver_block, device, found.handle);
  if (memory == nullptr) return {};
  const std::uint64_t token = std::uint64_t{std::random_device()()} << 1U | 1U;
  const Copy copy = {memory, &token, sizeof token};
  try {
    runtime.copier.copy({Side::Device, HostMemory::Pageable, device}, {&copy, 1}, {});
  } catch (...) {
    runtime.backend->deallocate_shared(memory, device);
    throw;
  }
  found.token = token;
  return found;
}

bool can_read(const Sample& sample, int device) {
  Runtime& runtime = twinmem::detail::runtime();
  void* const memory = sample.token == 0 ? nullptr : runtime.backend->open_shared(sample.handle, device);
  if (memory == nullptr) return false;
  std::uint64_t token = 0;
  const Copy copy = {&token, memory, sizeof token};
  const auto close = [&](void* mapping) { runtime.backend->close_shared(mapping, device); };
  const std::unique_ptr<void, decltype(close)> mapping(memory, close);
  runtime.copier.copy({Side::Host, HostMemory::Pageable, device}, {&copy, 1}, {});
  return token == sample.token;
}

void Ipc::add_peer(int rank) {
  // A peer may exit after MPI_Finalize, so no kernel may still be reading its memory.
  static std::once_flag watching;
  std::call_once(watching, at_mpi_finalize,
                 []() noexcept { or_warn("MPI_Finalize", [] { runtime().streams.wait_all(); }); });
  close_.requests().reserve(2 * (peers_.size() + 1));
  peers_[rank];
}

Ipc::~Ipc() {
  for (const auto& peer : peers_) {
    for (const auto& mapping : peer.second.mappings) runtime().backend->close_shared(mapping.second, device_);
  }
  const bool told = mpi_running() && or_warn("destroying a plan", [&] {
                      for (const auto& peer : peers_) {
                        close_.requests().send(comm_, {}, peer.first, tag_of(ControlTag::Unmapped));
                        close_.requests().receive(comm_, {}, peer.first, tag_of(ControlTag::Unmapped));
                      }
                    });
  if (!told) close_.never_finish();
  close_.keep(std::move(outboxes_));
}

std::size_t Ipc::claim(std::size_t bytes) {
  std::bitset<max_outboxes> lent;
  for (const auto& peer : peers_) lent |= peer.second.lent;
  // The newest first: it is at least as large as any that was free when it was made.
  for (std::size_t outbox = outboxes_->size(); outbox-- > 0;) {
    if (!lent[outbox] && (*outboxes_)[outbox].bytes() >= bytes) return outbox;
  }
  if (outboxes_->size() == max_outboxes)
    throw Error("twinmem: a plan has run out of IPC buffers; make a new one");
  outboxes_->emplace_back(bytes, device_, true);
  return outboxes_->size() - 1;
}

Notice Ipc::notice(int rank, std::size_t outbox, std::size_t offset) {
  return {outbox, offset, outbox == Notice::nothing ? SharedHandle{} : (*outboxes_)[outbox].handle(),
          std::exchange(peers_.at(rank).finished, {})};
}

std::byte* Ipc::read(int rank, const Notice& notice) {
  Peer& peer = peers_.at(rank);
  peer.lent &= ~notice.finished;
  if (notice.outbox == Notice::nothing) return nullptr;
  auto found = peer.mappings.find(notice.outbox);
  if (found == peer.mappings.end()) {
    void* const memory = runtime().backend->open_shared(notice.handle, device_);
    if (memory == nullptr) {
      throw Error(
          fmt::format("twinmem: cannot map the halo buffer of rank {}; set TWINMEM_TRANSPORT=staged", rank));
    }
    found = peer.mappings.emplace(notice.outbox, static_cast<std::byte*>(memory)).first;
  }
  return found->second + notice.offset;
}

void Ipc::reset() noexcept {
  for (auto& peer : peers_) {
    peer.second.lent.reset();
    peer.second.finished.reset();
  }
}

}  // namespace twinmem::mpi::detail
