// The `ipc` transport. A sender packs into an outbox on its device and says so through MPI; the receiver's
// unpack kernel reads the outbox in place, and its next notice says that it has.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "comm/calls.hpp"
#include "comm/deferred_close.hpp"

namespace twinmem::mpi::detail {

/// A whole driver allocation, outside the pools: a handle names all of one, and MPI caches its own mappings.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  /// Throws `OutOfMemory`.
  DeviceBuffer(std::size_t bytes, int device, bool shared);
  DeviceBuffer(DeviceBuffer&& other) noexcept { swap(other); }
  DeviceBuffer& operator=(DeviceBuffer&& other) noexcept {
    DeviceBuffer(std::move(other)).swap(*this);
    return *this;
  }
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  /// Nothing may be using it.
  ~DeviceBuffer();

  std::byte* data() const { return state_.data; }
  std::size_t bytes() const { return state_.bytes; }
  const SharedHandle& handle() const { return state_.handle; }
  void abandon() noexcept { state_ = {}; }

 private:
  struct State {
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    int device = 0;
    bool shared = false;
    SharedHandle handle = {};
  };
  void swap(DeviceBuffer& other) noexcept { std::swap(state_, other.state_); }

  State state_;
};

inline constexpr std::size_t max_outboxes = 256;

/// What travels through MPI in place of the data.
struct Notice {
  static constexpr std::uint64_t nothing = max_outboxes;

  std::uint64_t outbox = nothing;
  std::uint64_t offset = 0;
  SharedHandle handle = {};
  std::bitset<max_outboxes>
      finished;  ///< the receiver's outboxes that the sender has read since its last notice
};

/// Lets a peer try IPC before relying on it.
struct Sample {
  SharedHandle handle = {};
  std::uint64_t token = 0;  ///< what it holds; zero if this process cannot share memory
};

Sample sample(int device);
bool can_read(const Sample& sample, int device);

/// One plan's outboxes, and its mappings of its peers'.
class Ipc {
 public:
  Ipc(const Communicator& comm, int device) : comm_(comm), device_(device) {}
  Ipc(const Ipc&) = delete;
  Ipc& operator=(const Ipc&) = delete;
  /// This rank's kernels must have finished with every outbox. Its own are freed later, once each peer has
  /// said that it has closed them.
  ~Ipc();

  void add_peer(int rank);
  void forget_peer(int rank) noexcept { peers_.erase(rank); }

  /// An outbox that no peer is reading. Hand it to at least one, or it stays free.
  std::size_t claim(std::size_t bytes);
  std::byte* data(std::size_t outbox) const { return (*outboxes_)[outbox].data(); }
  void lend(std::size_t outbox, int rank) { peers_.at(rank).lent.set(outbox); }
  /// The notice for a message at `offset`, which also carries what `finished_reading` has gathered.
  Notice notice(int rank, std::size_t outbox, std::size_t offset);

  /// Takes in a peer's notice, and gives the address of its message.
  std::byte* read(int rank, const Notice& notice);
  void finished_reading(int rank, std::size_t outbox) { peers_.at(rank).finished.set(outbox); }

  /// Every rank has finished reading everything.
  void reset() noexcept;

 private:
  struct Peer {
    std::bitset<max_outboxes> lent;
    std::bitset<max_outboxes> finished;
    std::map<std::uint64_t, std::byte*> mappings;
  };

  Communicator comm_;
  int device_;
  std::shared_ptr<std::vector<DeviceBuffer>> outboxes_ = std::make_shared<std::vector<DeviceBuffer>>();
  DeferredClose close_;
  std::map<int, Peer> peers_;
};

}  // namespace twinmem::mpi::detail
