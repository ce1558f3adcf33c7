#include "transport/ipc_flags.hpp"

#include <algorithm>
#include <mutex>
#include <set>

#include "comm/failure.hpp"
#include "comm/never_destroyed.hpp"
#include "comm/peer_wait_pause.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {
namespace {

/// A sender shares this structure with its receivers.
struct SharedFlags {
  std::array<Flag, max_outboxes> packed;
  /// If this is not zero, the sender's device failed before it had packed the exchange with this value.
  Flag first_lost;

  static SharedFlags& in(std::byte* memory) { return *reinterpret_cast<SharedFlags*>(memory); }
};

}  // namespace

/// Tells a receiver's streams whether one peer has really packed what they waited for. A round's number is
/// the value that the stream waits for. The round is wrong if the peer's device failed, so that the peer's
/// host set the flag instead.
class OutboxFlags::PeerFlags final : public FallibleWork {
 public:
  PeerFlags(int rank, std::unique_ptr<IpcMapping> memory)
      : failure_(Failure::of(rank, "a peer's device failed before it had packed its part of an exchange")),
        memory_(std::move(memory)) {}

  StreamMemOp make_wait_op(std::size_t outbox, Flag value) {
    const std::scoped_lock lock(mutex_);
    awaited_.at(outbox) = std::max(awaited_.at(outbox), value);
    outboxes_used_ = std::max(outboxes_used_, outbox + 1);
    return {StreamMemOp::Kind::Await, &SharedFlags::in(memory_->host()).packed.at(outbox), value};
  }

  /// Unmaps the flags, for which no stream waits any more.
  void close() noexcept {
    std::unique_ptr<IpcMapping> unmapped;  // It is destroyed after the lock has been released.
    const std::scoped_lock lock(mutex_);
    first_lost_when_closed_ = read_flag(SharedFlags::in(memory_->host()).first_lost);
    unmapped = std::move(memory_);
  }

  Outcome outcome_of(std::uint64_t round) const noexcept override {
    const std::scoped_lock lock(mutex_);
    bool packed = true;
    Flag first_lost = first_lost_when_closed_;
    if (memory_) {
      const SharedFlags& flags = SharedFlags::in(memory_->host());
      for (std::size_t outbox = 0; outbox < outboxes_used_; ++outbox)
        packed = packed && (awaited_[outbox] > round || read_flag(flags.packed[outbox]) >= awaited_[outbox]);
      first_lost = read_flag(flags.first_lost);  // The peer writes this before the flags, so it is read last.
    }
    if (first_lost != 0 && round >= first_lost) return Outcome::Wrong;
    return packed ? Outcome::Right : Outcome::Unknown;
  }
  std::string_view cause() const noexcept override { return failure_.cause(); }
  [[noreturn]] void throw_failure() const override { throw PeerFailed(failure_); }

 private:
  Failure failure_;
  mutable std::mutex mutex_;
  std::unique_ptr<IpcMapping> memory_;
  std::array<Flag, max_outboxes> awaited_ = {};  // It has the latest value that was awaited for each outbox.
  std::size_t outboxes_used_ = 0;
  Flag first_lost_when_closed_ = 0;
};

/// Lists the flags, of all plans, for which a stream has been made to wait since they were last seen raised.
struct OutboxFlags::AwaitedPeers {
  std::mutex mutex;
  std::set<const PeerFlags*> flags;
};

OutboxFlags::~OutboxFlags() {
  auto& awaited = never_destroyed<AwaitedPeers>();
  for (const auto& peer : theirs_) {
    peer.second->close();
    const std::scoped_lock lock(awaited.mutex);
    awaited.flags.erase(peer.second.get());
  }
  // That memory is never reused, in case the stream does write to it.
  if (has_ended_waits_) static_cast<void>(own_.release());  // NOLINT(bugprone-unused-return-value)
}

void OutboxFlags::disown_results() noexcept {
  for (const auto& peer : theirs_) runtime().streams.failures().disown(*peer.second);
}

bool OutboxFlags::any_stream_may_wait() noexcept {
  auto& awaited = never_destroyed<AwaitedPeers>();
  const std::scoped_lock lock(awaited.mutex);
  for (auto& flags = awaited.flags; !flags.empty(); flags.erase(flags.begin())) {
    if ((*flags.begin())->outcome_of(FallibleWork::all_rounds) == FallibleWork::Outcome::Unknown) return true;
  }
  return false;
}

void OutboxFlags::end_peers_waits() noexcept {
  if (!own_) return;
  SharedFlags& flags = SharedFlags::in(own_->host());
  Flag first_lost = latest_ + 1;
  for (std::size_t outbox = 0; outbox < max_outboxes; ++outbox) {
    if (read_flag(flags.packed[outbox]) < raised_[outbox]) first_lost = std::min(first_lost, raised_[outbox]);
  }
  if (first_lost > latest_) return;
  if (!has_ended_waits_) write_flag(flags.first_lost, first_lost);
  for (Flag& flag : flags.packed) write_flag(flag, latest_);
  has_ended_waits_ = true;
}

IpcHandle OutboxFlags::handle() {
  if (!own_ && communication().supports_stream_mem_ops(device_)) {
    own_ = IpcAllocation::create(sizeof(SharedFlags), 0, device_);
    if (own_) SharedFlags::in(own_->host()) = {};
  }
  return own_ ? own_->handle() : IpcHandle{};
}

bool OutboxFlags::open(int rank, const IpcHandle& handle) {
  if (theirs_.contains(rank)) return true;
  std::unique_ptr<IpcMapping> memory = own_ ? IpcMapping::open(handle, false, device_) : nullptr;
  if (memory) theirs_.emplace(rank, std::make_shared<PeerFlags>(rank, std::move(memory)));
  return theirs_.contains(rank);
}

Flag OutboxFlags::raise(std::size_t outbox, const StreamRef& stream) {
  const StreamMemOp step = {StreamMemOp::Kind::Set, &SharedFlags::in(own_->host()).packed.at(outbox),
                            ++latest_};
  communication().queue_stream_mem_ops({&step, 1}, stream.native);
  return raised_.at(outbox) = step.value;
}

StreamMemOp OutboxFlags::make_wait_op(int rank, std::size_t outbox, Flag value, const StreamRef& stream) {
  const std::shared_ptr<PeerFlags>& peer = theirs_.at(rank);
  const StreamMemOp step = peer->make_wait_op(outbox, value);
  {
    auto& awaited = never_destroyed<AwaitedPeers>();
    const std::scoped_lock lock(awaited.mutex);
    awaited.flags.insert(peer.get());
  }
  PeerWaitPause::wait_until_over();
  runtime().streams.failures().add(peer, value, stream.id);
  return step;
}

}  // namespace twinmem::mpi::detail
