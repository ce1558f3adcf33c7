#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "program.hpp"

namespace twinmem::mpi::detail {

/// The buffers and requests of one exchange at a time. They are kept, so that later exchanges allocate
/// nothing.
class Flight {
 public:
  Flight(Mailbox& mailbox, TermsBook& terms, Ipc& ipc, int device)
      : runtime_(runtime()),
        comm_(mailbox.comm()),
        mailbox_(mailbox),
        terms_(terms),
        ipc_(ipc),
        device_(device) {}
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  ~Flight();

  bool active() const { return program_ != nullptr; }

  /// With `ends_at_once`, chunks that arrive are unpacked while later ones are still being sent.
  void begin(std::shared_ptr<const Program> program, std::span<const Operand> fields, const StreamRef& stream,
             bool ends_at_once);
  bool progress();
  void end();

  /// It is never used again. If the result is true, MPI may still use its buffers, so it must never be
  /// destroyed.
  bool abandon() noexcept;

  /// Hands back the peers' outboxes that the last exchange read, if its kernels have finished or it may wait.
  void settle(bool wait);

 private:
  struct Pooled {
    Scratch memory;
    std::size_t bytes = 0;
  };

  template <class Take>
  std::byte* reserve(Pooled& buffer, std::size_t bytes, const Take& take);
  std::byte* reserve(DeviceBuffer& buffer, std::size_t bytes);
  void set_bases();
  void touch_fields(Access access);

  void launch_packing(std::size_t chunks);
  void post_receives();
  void send(std::size_t chunk);
  bool arrived(std::size_t chunk);
  void unpack(std::size_t chunk);
  void read_notices();

  Runtime& runtime_;
  const Communicator& comm_;
  Mailbox& mailbox_;
  TermsBook& terms_;
  Ipc& ipc_;
  int device_;

  Pooled staged_out_;
  Pooled staged_in_;
  Pooled local_on_host_;
  Pooled local_on_device_;
  DeviceBuffer direct_out_;
  DeviceBuffer direct_in_;
  std::vector<Notice> notices_out_;
  std::vector<Notice> notices_in_;
  std::vector<Marker> packed_;  // for each chunk
  Marker unpacked_;
  StreamId unpacking_on_ = no_stream;                  // while `unpacked_` may not have passed
  std::vector<std::pair<int, std::size_t>> borrowed_;  // rank and outbox

  // Of the current exchange.
  std::shared_ptr<const Program> program_;
  std::vector<Operand> fields_;
  std::vector<Lease> leases_;
  std::vector<void*> bases_;
  StreamRef users_stream_;
  StreamRef stream_;  // where its kernels go; none if it has no device fields
  bool host_fields_ = false;
  bool between_calls_ = false;  // the user has had control since `begin`
  int tag_ = 0;
  std::size_t outbox_ = Notice::nothing;
  Requests receives_;
  Requests sends_;
  std::vector<std::size_t> first_receive_;  // of each chunk, and the end
  std::size_t chunks_unpacked_ = 0;
  std::size_t chunks_launched_ = 0;
};

}  // namespace twinmem::mpi::detail
