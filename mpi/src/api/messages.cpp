#include <twinmem/mpi/messages.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "api/complete_or_abandon.hpp"
#include "comm/meters.hpp"
#include "comm/world_ranks.hpp"
#include "core/runtime.hpp"
#include "datatype/int_count.hpp"
#include "staging/staging_memory.hpp"
#include "staging/transfer.hpp"

namespace twinmem::mpi {
namespace detail {

namespace {

/// MPI would raise these mistakes on the user's communicator, where they are fatal by default.
void check_envelope(std::string_view operation, int peer, int tag, MPI_Comm comm, bool receiving) {
  require_communicator(comm, operation);
  int ranks = 0;
  is_inter_communicator(comm) ? MPI_Comm_remote_size(comm, &ranks) : MPI_Comm_size(comm, &ranks);
  if ((peer < 0 || peer >= ranks) && peer != MPI_PROC_NULL && (!receiving || peer != MPI_ANY_SOURCE)) {
    throw Error(fmt::format("twinmem: {}: rank {} is not one of {} ranks", operation, peer, ranks));
  }
  if ((tag < 0 || tag > largest_tag()) && (!receiving || tag != MPI_ANY_TAG)) {
    throw Error(fmt::format("twinmem: {}: the tag {} is not from 0 to {}", operation, tag, largest_tag()));
  }
}

}  // namespace

/// Runs one send or receive. Device memory is staged, so MPI sees only host addresses.
class Message {
 public:
  Message(std::string_view operation, const void* buffer, std::size_t count, MPI_Datatype type, int peer,
          Stream stream)
      : operation_(operation), stream_(runtime().streams.resolve_uncaptured(stream, operation)) {
    if (peer == MPI_PROC_NULL) return;
    if (MessageStatistics* const statistics = recorded_messages()) meter_.emplace(*statistics, operation);
    buffer_ = {address_of(buffer), Datatype::of(type)};
    buffer_.bytes = buffer_.type->bytes_of(count);
    if (buffer_.bytes == 0) return;
    // The lookup throws if the buffer overruns its block. Only a datatype from MPI_BOTTOM may span several.
    if (buffer != MPI_BOTTOM) runtime().lookup.operand(operation, buffer_.lowest(), buffer_.bounds().size());
    const std::vector<Operand> operands = memory_of(runtime(), operation, buffer_, false).operands;
    const auto on_device = std::ranges::find(operands, Side::Device, &Operand::side);
    if (on_device != operands.end()) staging_ = {runtime(), Space::Pinned, buffer_.bytes, on_device->device};
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  ~Message() {
    if (request_ != MPI_REQUEST_NULL)
      complete_or_abandon(exceptions_, failure_ != nullptr, [&] { wait(); }, [&] { abandon(); });
  }

  void send(std::size_t count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    const MeasuredScope own_calls;
    const CallTimer timer(meter());
    count_call(to, comm);
    const TraceSpan span(runtime().timeline.get(), "isend", {}, buffer_.bytes);
    const IntCount counted(count, staged() ? buffer_.type->packed_type() : type);
    if (staged()) {
      transfer(Packing::Pack, buffer_);
    } else {
      sync_host_buffer(Access::Read);
    }
    check(MPI_Isend(mpi_address(), counted.count(), counted.type(), to, tag, comm, &request_), "MPI_Isend");
    if (meter_) meter_->add_bytes(buffer_.bytes, peer_);
  }

  void receive(std::size_t count, MPI_Datatype type, int from, int tag, MPI_Comm comm) {
    const MeasuredScope own_calls;
    const CallTimer timer(meter());
    count_call(from, comm);
    receiving_ = true;
    if (from == MPI_PROC_NULL) {  // MPICH 4.0's `MPI_Irecv` leaves this source out of the status.
      return check(MPI_Recv(nullptr, 0, MPI_BYTE, from, tag, comm, &status_), "MPI_Recv");
    }
    const IntCount counted(count, staged() ? buffer_.type->packed_type() : type);
    if (!staged()) sync_host_buffer(Access::ReadWrite);
    check(MPI_Irecv(mpi_address(), counted.count(), counted.type(), from, tag, comm, &request_), "MPI_Irecv");
  }

  MPI_Status wait() { return *advance(true); }
  std::optional<MPI_Status> test() { return advance(false); }

 private:
  const OperationMeter* meter() const { return meter_ ? &*meter_ : nullptr; }

  void count_call(int peer, MPI_Comm comm) {
    if (!meter_) return;
    meter_->add_calls(1);
    if (peer != MPI_ANY_SOURCE) peer_ = &meter_->peer(world_rank_of(comm, peer), staged() ? "staged" : "MPI");
  }

  int wait_in_mpi() {
    if (!meter_) return MPI_Wait(&request_, &status_);
    const Clock::time_point start = Clock::now();
    const int result = MPI_Wait(&request_, &status_);
    meter_->add_wait(Clock::now() - start, {&peer_, peer_ != nullptr ? 1U : 0U});
    return result;
  }

  void abandon() noexcept {
    if (request_ == MPI_REQUEST_NULL) return;
    if (mpi_running() && receiving_) {
      // The buffer is about to be freed. This waits only for a message that has already begun to arrive.
      MPI_Cancel(&request_);
      MPI_Wait(&request_, MPI_STATUS_IGNORE);
    }
    // The request is not freed: on a communicator of one rank, MPICH 4.0 would reuse it while it is queued.
    if (request_ != MPI_REQUEST_NULL) staging_.abandon();
  }

  std::optional<MPI_Status> advance(bool blocks) {
    if (failure_) std::rethrow_exception(failure_);
    if (request_ == MPI_REQUEST_NULL) return status_;
    require_mpi(operation_);
    const MeasuredScope own_calls;
    const CallTimer timer(meter());
    try {
      std::optional<TraceSpan> span;
      if (blocks) span.emplace(runtime().timeline.get(), "message wait", std::string_view(), buffer_.bytes);
      int done = 1;
      check(blocks ? wait_in_mpi() : MPI_Test(&request_, &done, &status_), blocks ? "MPI_Wait" : "MPI_Test");
      if (done == 0) return std::nullopt;
      finish();
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
    return status_;
  }

  bool staged() const { return staging_.data() != nullptr; }

  void* mpi_address() {
    if (buffer_.bytes == 0) return &status_;  // Any host address will do.
    return staged() ? staging_.data() : at_displacement(buffer_.address, 0);
  }

  void transfer(Packing direction, const TypedBuffer& buffer) {
    if (!stream_) runtime().streams.wait_for_results({});
    Transfer copies(runtime(), direction, stream_);
    copies.add(operation_, buffer, {staging_.data(), staging_.space()});
    copies.run();
    if (stream_ && direction == Packing::Pack) runtime().streams.throw_if_work_failed(stream_);
  }

  void sync_host_buffer(Access access) {
    if (buffer_.bytes == 0) return;
    runtime().streams.wait_for_results(stream_);
    // In an untracked block, only the bytes that arrive count as written.
    static const WrittenBytes none;
    for (Operand& operand : memory_of(runtime(), operation_, buffer_, false).operands) {
      operand.written.bytes = &none;
      const ScopedAccess accessing(operation_, operand, access, {});
    }
  }

  void finish() {
    MPI_Count bytes = 0;
    if (receiving_ && buffer_.bytes != 0) MPI_Get_elements_x(&status_, MPI_BYTE, &bytes);
    if (bytes == 0) return staging_.release_after({});
    const TypedBuffer received = buffer_.first_bytes(static_cast<std::size_t>(bytes));
    if (staged()) {
      runtime().streams.refuse_capture(stream_.native, "the end of an irecv");
      transfer(Packing::Unpack, received);
      return staging_.release_after(stream_);
    }
    // The write is recorded again, since the block may have been synced while the message was on its way.
    const MessageMemory memory = memory_of(runtime(), operation_, received, true);
    ScopedAccess(operation_, memory.operands, access_to(received, memory, true), {}).commit();
  }

  std::string_view operation_;
  int exceptions_ = std::uncaught_exceptions();
  StreamRef stream_;
  TypedBuffer buffer_;
  StagingMemory staging_;
  bool receiving_ = false;
  MPI_Request request_ = MPI_REQUEST_NULL;
  MPI_Status status_ = {};
  std::exception_ptr failure_;
  std::optional<OperationMeter> meter_;  // It is empty unless diagnostics are on.
  PeerCounters* peer_ = nullptr;
};

}  // namespace detail

Request::Request() = default;
Request::Request(std::unique_ptr<detail::Message> message) : message_(std::move(message)) {}
Request::Request(Request&& other) noexcept = default;
Request& Request::operator=(Request&& other) noexcept = default;
Request::~Request() = default;

MPI_Status Request::wait() {
  if (message_) return message_->wait();
  MPI_Status empty = {};
  empty.MPI_SOURCE = MPI_ANY_SOURCE;
  empty.MPI_TAG = MPI_ANY_TAG;
  return empty;
}

std::optional<MPI_Status> Request::test() { return message_ ? message_->test() : wait(); }

Request isend(const void* buffer, std::size_t count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              Stream stream) {
  detail::check_envelope("isend", to, tag, comm, false);
  auto message = std::make_unique<detail::Message>("isend", buffer, count, type, to, stream);
  message->send(to == MPI_PROC_NULL ? 0 : count, type, to, tag, comm);
  return Request(std::move(message));
}

Request irecv(void* buffer, std::size_t count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              Stream stream) {
  detail::check_envelope("irecv", from, tag, comm, true);
  auto message = std::make_unique<detail::Message>("irecv", buffer, count, type, from, stream);
  message->receive(count, type, from, tag, comm);
  return Request(std::move(message));
}

}  // namespace twinmem::mpi
