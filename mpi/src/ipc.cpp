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

namespace twinmem::mpi::detail {
namespace {

/// Below this, the driver packs several allocations into one block, which a handle would expose whole.
constexpr std::size_t driver_block = 2 * mib;

/// The outboxes of destroyed plans, until their peers have closed them.
class Afterlife {
 public:
  struct Remains {
    std::shared_ptr<Communicator> comm;
    std::vector<DeviceBuffer> outboxes;
    std::vector<MPI_Request> farewells;
  };

  static Afterlife& instance() {
    static auto* const afterlife = new Afterlife;  // never destroyed, like the registry
    return *afterlife;
  }

  void receive(Remains remains) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(remains));
  }

  /// True if nothing is left.
  bool free_what_is_closed() {
    std::list<Remains> closed;  // freed after the lock has gone
    const std::scoped_lock lock(mutex_);
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      const auto remains = next++;
      int done = 0;
      MPI_Testall(static_cast<int>(remains->farewells.size()), remains->farewells.data(), &done,
                  MPI_STATUSES_IGNORE);
      if (done != 0) closed.splice(closed.end(), waiting_, remains);
    }
    return waiting_.empty();
  }

 private:
  Afterlife() {
    // MPI_Finalize deletes the attributes of MPI_COMM_SELF first, while MPI still works.
    const auto at_finalize = [](MPI_Comm, int, void* self, void*) {
      static_cast<Afterlife*>(self)->give_up();
      return MPI_SUCCESS;
    };
    int key = MPI_KEYVAL_INVALID;
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, nullptr),
          "MPI_Comm_create_keyval");
    check(MPI_Comm_set_attr(MPI_COMM_SELF, key, this), "MPI_Comm_set_attr");
  }

  void give_up() noexcept {
    // A peer may exit after this, so no kernel may still be reading its memory.
    or_warn("MPI_Finalize", [] { runtime().streams.wait_all(); });
    // Peers are on their way here too, and some MPIs complain of messages that nobody received. A peer whose
    // plan outlives MPI sends none.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    while (!free_what_is_closed() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    const std::scoped_lock lock(mutex_);
    for (Remains& remains : waiting_) {
      for (MPI_Request& request : remains.farewells) {
        if (request == MPI_REQUEST_NULL) continue;
        MPI_Cancel(&request);
        MPI_Request_free(&request);
      }
    }
  }

  std::mutex mutex_;
  std::list<Remains> waiting_;
};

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
  runtime.copier.copy({Side::Device, HostMemory::Pageable, device}, {&copy, 1}, {});
  found.token = token;
  return found;
}

bool can_read(const Sample& sample, int device) {
  Runtime& runtime = twinmem::detail::runtime();
  void* const memory = sample.token == 0 ? nullptr : runtime.backend->open_shared(sample.handle, device);
  if (memory == nullptr) return false;
  std::uint64_t token = 0;
  const Copy copy = {&token, memory, sizeof token};
  runtime.copier.copy({Side::Host, HostMemory::Pageable, device}, {&copy, 1}, {});
  runtime.backend->close_shared(memory, device);
  return token == sample.token;
}

Ipc::Ipc(std::shared_ptr<Communicator> comm, int device) : comm_(std::move(comm)), device_(device) {}

void Ipc::add_peer(int rank) {
  Afterlife::instance().free_what_is_closed();
  peers_[rank];
}

Ipc::~Ipc() {
  if (peers_.empty()) return;
  for (const auto& peer : peers_) {
    for (const auto& mapping : peer.second.mappings) runtime().backend->close_shared(mapping.second, device_);
  }
  const bool handed_over =
      mpi_running() && or_warn("destroying a plan", [&] {
        constexpr int tag = static_cast<int>(ControlTag::Closed);
        Afterlife::Remains remains = {comm_, {}, {}};
        for (const auto& peer : peers_) {
          MPI_Request sent = MPI_REQUEST_NULL;
          check(MPI_Isend(nullptr, 0, MPI_BYTE, peer.first, tag, comm_->get(), &sent), "MPI_Isend");
          MPI_Request_free(&sent);
          check(MPI_Irecv(nullptr, 0, MPI_BYTE, peer.first, tag, comm_->get(),
                          &remains.farewells.emplace_back()),
                "MPI_Irecv");
        }
        remains.outboxes = std::move(outboxes_);
        Afterlife::instance().receive(std::move(remains));
        Afterlife::instance().free_what_is_closed();
      });
  if (handed_over) return;
  for (DeviceBuffer& outbox : outboxes_) outbox.abandon();
}

std::size_t Ipc::claim(std::size_t bytes) {
  std::bitset<max_outboxes> lent;
  for (const auto& peer : peers_) lent |= peer.second.lent;
  // The newest first: it is at least as large as any that was free when it was made.
  for (std::size_t outbox = outboxes_.size(); outbox-- > 0;) {
    if (!lent[outbox] && outboxes_[outbox].bytes() >= bytes) return outbox;
  }
  if (outboxes_.size() == max_outboxes)
    throw Error("twinmem: a plan has run out of IPC buffers; make a new one");
  outboxes_.emplace_back(bytes, device_, true);
  return outboxes_.size() - 1;
}

Notice Ipc::notice(int rank, std::size_t outbox, std::size_t offset) {
  return {outbox, offset, outbox == Notice::nothing ? SharedHandle{} : outboxes_[outbox].handle(),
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
