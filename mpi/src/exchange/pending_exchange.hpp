#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "exchange/schedule.hpp"
#include "services/device.hpp"

namespace twinmem::mpi::detail {

/// Runs a `Schedule` on a user's fields: packs, sends, waits and unpacks, chunk by chunk. It serves one
/// exchange at a time, and keeps its channels' endpoints for the next. After any call has thrown, only
/// `abandon` may follow.
class PendingExchange {
 public:
  PendingExchange(Mailbox& mailbox, TermsBook& terms, int device)
      : mailbox_(mailbox), terms_(terms), device_(device), round_{mailbox.comm()} {}
  PendingExchange(const PendingExchange&) = delete;
  PendingExchange& operator=(const PendingExchange&) = delete;
  ~PendingExchange();

  /// Between `begin` and `end`.
  bool active() const { return schedule_ != nullptr; }

  /// Returns once every message has been handed to its channel. `ends_at_once` promises that `end` comes
  /// next.
  void begin(std::shared_ptr<const Schedule> schedule, const Arguments& arguments, bool ends_at_once);
  /// What is left of it goes on that stream, which follows the earlier one, or is none.
  void move_to(const StreamRef& stream);
  /// Never blocks. True once `end` would not wait for a peer.
  bool progress();
  /// Waits for the peers and unpacks. If the user gave a stream, the unpacking may still be running on it.
  void end();

  /// It is never used again. If the result is true, MPI or a kernel may still use its buffers, so it must
  /// never be destroyed.
  bool abandon() noexcept;

  // While it is not active.

  /// Lets its endpoints return what they have borrowed from peers, if its kernels have finished. Never
  /// blocks.
  void recycle();
  void wait_until_idle();

 private:
  /// A channel's endpoint, and what it carries this time.
  struct Carrier {
    Endpoint& endpoint;
    const Traffic& traffic;
  };

  void set_up(const Arguments& arguments);
  std::optional<DeviceScope> scope_for_mpi() const;
  void touch_fields(Access access);
  void launch_packing_up_to(std::size_t chunks);
  void expect_all();
  void unpack_next_chunk();

  Mailbox& mailbox_;
  TermsBook& terms_;
  int device_;
  std::map<const Channel*, std::unique_ptr<Endpoint>> endpoints_;
  Round round_;

  // Of the current exchange.
  std::shared_ptr<const Schedule> schedule_;
  std::vector<Carrier> carriers_;
  std::vector<Operand> fields_;
  std::vector<Lease> leases_;  // on the fields, while kernels are being submitted
  StreamRef users_stream_;
  bool user_had_control_ = false;           // between `begin` and `end`
  std::vector<Milestone> packed_;           // for each chunk
  std::vector<std::size_t> first_receive_;  // in `round_.receives`, of each chunk, and the end
  std::size_t chunks_launched_ = 0;
  std::size_t chunks_unpacked_ = 0;
};

}  // namespace twinmem::mpi::detail
