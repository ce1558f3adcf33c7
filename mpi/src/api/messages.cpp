#include <twinmem/mpi/messages.hpp>

#include <fmt/core.h>

#include <exception>
#include <optional>
#include <utility>

#include "api/complete_or_abandon.hpp"
#include "api/staging.hpp"
#include "comm/datatype_writes.hpp"
#include "comm/datatypes.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi {
namespace detail {

namespace {

/// Adds to an address as an integer, since a buffer may be `MPI_BOTTOM`.
void* shifted(const void* address, MPI_Count bytes) {
  const std::uintptr_t result = address_of(address) + static_cast<std::uintptr_t>(bytes);
  return reinterpret_cast<void*>(result);  // NOLINT(performance-no-int-to-ptr)
}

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

/// Runs one send or receive. Device memory goes through a pinned buffer, so MPI sees only host addresses.
class Message {
 public:
  Message(std::string_view operation, const void* buffer, std::size_t count, MPI_Datatype type, int peer,
          Stream stream)
      : operation_(operation), stream_(runtime().streams.resolve_uncaptured(stream, operation)) {
    if (peer != MPI_PROC_NULL) footprint_ = footprint_of(count, type);
    // From MPI_BOTTOM, a datatype may span several arrays.
    const std::size_t in_one_array = buffer == MPI_BOTTOM && !footprint_.contiguous ? 1 : footprint_.bytes;
    operand_ = runtime().lookup.operand(operation, shifted(buffer, footprint_.offset), in_one_array);
    if (!staged()) return;
    if (!footprint_.contiguous) {
      throw Error(fmt::format(
          "twinmem: {}: device memory needs a contiguous datatype; pack it, or use a plan", operation));
    }
    if (footprint_.bytes != 0) staging_.allocate(footprint_.bytes, operand_.device);
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  ~Message() {
    if (request_ != MPI_REQUEST_NULL)
      complete_or_abandon(exceptions_, failure_ != nullptr, [&] { wait(); }, [&] { abandon(); });
  }

  void send(const IntCount& counted, int to, int tag, MPI_Comm comm) {
    const TraceSpan span(runtime().timeline.get(), "isend", {}, footprint_.bytes);
    if (staged()) {
      staging_.download(operand_, footprint_.bytes, stream_);
    } else {
      hand_over_host_buffer(Access::Read);
    }
    check(MPI_Isend(origin(), counted.count(), counted.type(), to, tag, comm, &request_), "MPI_Isend");
  }

  void receive(const IntCount& counted, int from, int tag, MPI_Comm comm) {
    receiving_ = true;
    if (from == MPI_PROC_NULL) {  // MPICH 4.0's `MPI_Irecv` leaves this source out of the status.
      return check(MPI_Recv(nullptr, 0, MPI_BYTE, from, tag, comm, &status_), "MPI_Recv");
    }
    if (!staged()) hand_over_host_buffer(Access::ReadWrite);
    check(MPI_Irecv(origin(), counted.count(), counted.type(), from, tag, comm, &request_), "MPI_Irecv");
    const auto& block = operand_.block;
    const bool mirrored = block && !block.one_sided() && !block.one_address();
    if (mirrored && !footprint_.contiguous && operand_.range.size() == footprint_.bytes) {
      written_ = bytes_written_by(static_cast<std::size_t>(counted.count()), counted.type(), comm);
      operand_.written.bytes = written_.get();
    }
  }

  MPI_Status wait() { return *advance(true); }
  std::optional<MPI_Status> test() { return advance(false); }

 private:
  void abandon() noexcept {
    if (request_ == MPI_REQUEST_NULL) return;
    staging_.abandon();
    // The request is not freed: on a communicator of one rank, MPICH 4.0 would reuse it while it is queued.
    if (mpi_running() && receiving_ && !staged()) {
      // The user's array is about to be freed. This waits only for a message that has already begun to
      // arrive.
      MPI_Cancel(&request_);
      MPI_Wait(&request_, MPI_STATUS_IGNORE);
    }
  }

  std::optional<MPI_Status> advance(bool blocks) {
    if (failure_) std::rethrow_exception(failure_);
    if (request_ == MPI_REQUEST_NULL) return status_;
    require_mpi(operation_);
    try {
      std::optional<TraceSpan> span;
      if (blocks)
        span.emplace(runtime().timeline.get(), "message wait", std::string_view(), footprint_.bytes);
      int done = 1;
      check(blocks ? MPI_Wait(&request_, &status_) : MPI_Test(&request_, &done, &status_),
            blocks ? "MPI_Wait" : "MPI_Test");
      if (done == 0) return std::nullopt;
      finish();
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
    return status_;
  }

  bool staged() const { return operand_.side == Side::Device; }

  void* origin() {
    if (footprint_.bytes == 0) return &status_;  // Any host address will do.
    return shifted(staged() ? staging_.data() : operand_.data, -footprint_.offset);
  }

  void hand_over_host_buffer(Access access) {
    if (footprint_.bytes == 0) return;
    runtime().streams.wait_for_results(stream_);
    // In an untracked block, only the bytes that arrive count as written.
    static const WrittenBytes none;
    Operand buffer = operand_;
    buffer.written.bytes = &none;
    const ScopedAccess accessing(operation_, buffer, access, {});
  }

  void finish() {
    MPI_Count received = 0;
    if (receiving_ && footprint_.bytes != 0) MPI_Get_elements_x(&status_, MPI_BYTE, &received);
    const auto bytes = static_cast<std::size_t>(received);
    if (bytes == 0) {
      staging_.release_idle();
      return;
    }
    if (!staged()) {
      // The write is recorded again, since the block may have been synced while the message was on its way.
      const Operand written =
          footprint_.contiguous
              ? operand_.first_bytes(divide_up(bytes, footprint_.element_bytes) * footprint_.element_bytes)
              : operand_;
      ScopedAccess(operation_, written, footprint_.contiguous ? Access::Write : Access::ReadWrite, {})
          .commit();
      return;
    }
    if (!footprint_.in_order && bytes % footprint_.element_bytes != 0) {
      throw Error(
          "twinmem: irecv: the message ends inside an element of a derived datatype, which device "
          "memory cannot take; receive it as a predefined type");
    }
    runtime().streams.refuse_capture(stream_.native, "the end of an irecv");
    staging_.upload(operand_, bytes, stream_);
  }

  std::string_view operation_;
  int exceptions_ = std::uncaught_exceptions();
  StreamRef stream_;
  Footprint footprint_;
  Operand operand_;
  std::shared_ptr<const WrittenBytes> written_;  // It is set for a receive whose datatype has gaps.
  Staging staging_;
  bool receiving_ = false;
  MPI_Request request_ = MPI_REQUEST_NULL;
  MPI_Status status_ = {};
  std::exception_ptr failure_;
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
  message->send({to == MPI_PROC_NULL ? 0 : count, type}, to, tag, comm);
  return Request(std::move(message));
}

Request irecv(void* buffer, std::size_t count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              Stream stream) {
  detail::check_envelope("irecv", from, tag, comm, true);
  auto message = std::make_unique<detail::Message>("irecv", buffer, count, type, from, stream);
  message->receive({from == MPI_PROC_NULL ? 0 : count, type}, from, tag, comm);
  return Request(std::move(message));
}

}  // namespace twinmem::mpi
