// The interface that every transport implements.
#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "comm/requests.hpp"
#include "transport/line.hpp"
#include "transport/meeting.hpp"
#include "transport/milestone.hpp"
#include "transport/traffic.hpp"

namespace twinmem::mpi::detail {

/// What an exchange in flight shares with its endpoints.
struct Round {
  const Communicator& comm;
  int tag = 0;
  StreamRef stream = {};  ///< where its kernels go; none if it has no device fields
  bool host_fields = false;
  std::vector<void*> bases = {};  ///< endpoints fill in those of their buffers
  Milestone last_unpack = {};     ///< of the exchange that used these endpoints before
  // The exchange waits for whatever is posted here: for a chunk's receives before it unpacks that chunk, and
  // for the sends at its end.
  Requests receives = {};
  Requests sends = {};
};

/// A channel's buffers for one plain exchange at a time. They are kept, so that later exchanges allocate
/// nothing.
///
/// An exchange calls `provide`, then `expect` for every chunk, `send` as each is packed, and `accept` before
/// each is unpacked. It never waits on an endpoint's behalf. So an endpoint orders its data by the host, with
/// the milestones and MPI requests, or by work of its own on `round.stream`.
class Endpoint {
 public:
  Endpoint() = default;
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  /// Unless `release_idle` came first, kernels may still be using its buffers.
  virtual ~Endpoint() = default;

  /// Finds memory for the messages, and sets the bases that packing writes to.
  virtual void provide(const Traffic& traffic, Round& round) = 0;
  /// Gets ready to receive that chunk of each message that has one.
  virtual void expect(const Traffic& /*traffic*/, std::size_t /*chunk*/, Round& /*round*/) {}
  /// The chunk is whole once `packed` has passed.
  virtual void send(const Traffic& /*traffic*/, std::size_t /*chunk*/, Milestone& /*packed*/,
                    Round& /*round*/) {}
  /// The chunk's receives are complete. It sets any bases that are known only now.
  virtual void accept(const Traffic& /*traffic*/, std::size_t /*chunk*/, Round& /*round*/) {}

  /// Between exchanges: gives back what it has borrowed from peers, if `last_unpack` has passed. Never
  /// blocks.
  virtual void recycle(Milestone& /*last_unpack*/) {}
  /// No kernel uses its buffers any more.
  virtual void release_idle() noexcept {}
  /// The exchange is given up. No stream may go on waiting for its peers.
  virtual void let_go() noexcept {}
};

/// What an exchange has for one peer.
struct Cargo {
  Use use;
  bool host_fields;
  bool same_side;  ///< when the terms were agreed, both ranks had host fields, or neither
  bool empty;
  std::size_t bytes;  ///< of the larger of the two messages
};

/// `Channel::stand_in_for`, where MPI carries only notices of device data. Those and staged data look
/// different to MPI, so both ends must choose alike. If only one has moved its fields to the host since the
/// terms were agreed, the tags differ, and the mistake is found.
inline std::optional<Framing> stand_in_unless_between_devices(const Cargo& cargo) {
  if (!cargo.same_side || cargo.empty) return Framing{};
  return cargo.host_fields ? std::optional(Framing{.tag_variant = 1}) : std::nullopt;
}

/// A transport, for one plan: which peers it can serve, where their messages lie, and what its endpoints
/// share.
class Channel {
 public:
  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  virtual std::string_view name() const = 0;
  /// The peer is this rank, so a pattern may copy from field to field instead.
  virtual bool allows_copies_in_place() const { return false; }
  /// MPI sees device addresses, so the plan's device must be current whenever MPI is called.
  virtual bool gives_mpi_device_memory() const { return false; }

  // Meeting peers, while a plan is made or rebuilt. Binding meets them again, with `judge` and `try_out`
  // alone.

  /// The first step. These are to be the peers, in increasing order, and none of this rank's kernels is
  /// running.
  virtual void keep_only(std::span<const int> /*ranks*/) noexcept {}
  virtual Verdict judge(const Meeting& meeting) const = 0;
  /// Collective, inside `collectively`. Tries out the peers that `judge` has accepted, and gives a last
  /// verdict for any of them.
  virtual std::map<int, Verdict> try_out(std::span<const int> /*ranks*/, Use /*use*/) { return {}; }
  virtual void add_peer(int /*rank*/) {}
  /// The meeting has failed on some rank.
  virtual void forget_peer(int /*rank*/) noexcept {}
  /// No rank has an exchange in flight, or a kernel of one running.
  virtual void all_quiet() noexcept {}

  // Exchanging.

  /// If it cannot carry this cargo: the framing in which the staged channel is to do so in its place.
  virtual std::optional<Framing> stand_in_for(const Cargo& /*cargo*/) const { return std::nullopt; }
  /// Places the messages, whose sizes are set, in its buffers. Each buffer takes the next base.
  virtual void lay_out(Traffic& traffic, std::size_t& next_base) const = 0;
  virtual std::unique_ptr<Endpoint> make_endpoint() = 0;

  // Binding.

  /// Whether a line to that rank has another thread call MPI.
  virtual bool line_calls_mpi(int /*rank*/) const { return false; }
  /// Collective, inside `collectively`. If the traffic has any route, it adds a line for it, and sets its
  /// bases.
  virtual void wire(const Traffic& traffic, Wiring& wiring) = 0;
};

using Timeout = std::optional<std::chrono::duration<double>>;

/// What a channel is made from. The communicator outlives it.
struct ChannelContext {
  const Communicator& comm;
  int device;
  Timeout timeout;  ///< of the plan
};

// Each is in the file of its name.
std::unique_ptr<Channel> make_nccl_channel(const ChannelContext& context);
std::unique_ptr<Channel> make_local_channel(const ChannelContext& context);
std::unique_ptr<Channel> make_ipc_channel(const ChannelContext& context);
std::unique_ptr<Channel> make_direct_channel(const ChannelContext& context);
std::unique_ptr<Channel> make_staged_channel(const ChannelContext& context);

}  // namespace twinmem::mpi::detail
