#include <twinmem/mpi/messages.hpp>

#include <fmt/core.h>

#include <array>
#include <climits>
#include <exception>
#include <utility>

#include <twinmem/device.hpp>

#include "base/warnings.hpp"
#include "comm/collective.hpp"

namespace twinmem::mpi {
namespace detail {

/// The bytes that `count` elements of a datatype lie in.
struct Footprint {
  MPI_Count offset = 0;
  std::size_t bytes = 0;
  std::size_t element_bytes = 0;
  bool contiguous = true;
  bool in_order = true;  ///< part of an element is a prefix of its bytes
};

namespace {

/// As integers, since a buffer may be `MPI_BOTTOM`.
void* shifted(const void* address, MPI_Count bytes) {
  const std::uintptr_t result = address_of(address) + static_cast<std::uintptr_t>(bytes);
  return reinterpret_cast<void*>(result);  // NOLINT(performance-no-int-to-ptr)
}

bool known_to_be_in_order(MPI_Datatype type) {
  std::array<int, 3> unused = {};
  int combiner = 0;
  MPI_Type_get_envelope(type, unused.data(), &unused[1], &unused[2], &combiner);
  return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_CONTIGUOUS;
}

Footprint footprint_of(std::size_t count, MPI_Datatype type) {
  if (type == MPI_DATATYPE_NULL) throw Error("twinmem: a message's datatype is MPI_DATATYPE_NULL");
  MPI_Count size = 0;
  MPI_Count lower = 0;
  MPI_Count extent = 0;
  MPI_Count true_extent = 0;
  Footprint footprint;
  check(MPI_Type_size_x(type, &size), "MPI_Type_size_x");
  MPI_Type_get_extent_x(type, &lower, &extent);
  MPI_Type_get_true_extent_x(type, &footprint.offset, &true_extent);
  if (count == 0 || size == 0) return {};
  footprint.element_bytes = static_cast<std::size_t>(size);
  footprint.contiguous = size == true_extent && (count == 1 || extent == size);
  footprint.in_order = known_to_be_in_order(type);
  const std::size_t spread = checked_product(count - 1, static_cast<std::size_t>(std::abs(extent)));
  if (spread > max_bytes) throw_size_overflow(count, footprint.element_bytes);
  footprint.bytes = spread + static_cast<std::size_t>(true_extent);
  if (extent < 0) footprint.offset -= static_cast<MPI_Count>(spread);
  return footprint;
}

/// A count and a datatype that MPI's `int` arguments can hold.
class Counted {
 public:
  Counted(std::size_t count, MPI_Datatype type) : count_(static_cast<int>(count)), type_(type) {
    if (count <= INT_MAX) return;
    constexpr std::size_t block = std::size_t{1} << 30U;
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(type, &lower, &extent);
    std::array<MPI_Datatype, 2> types = {MPI_DATATYPE_NULL, type};
    const std::array<int, 2> lengths = {static_cast<int>(count / block), static_cast<int>(count % block)};
    const std::array<MPI_Aint, 2> offsets = {0, static_cast<MPI_Aint>(count / block * block) * extent};
    check(MPI_Type_contiguous(block, type, types.data()), "MPI_Type_contiguous");
    check(MPI_Type_create_struct(2, lengths.data(), offsets.data(), types.data(), &type_),
          "MPI_Type_create_struct");
    MPI_Type_free(types.data());
    MPI_Type_commit(&type_);
    count_ = 1;
    derived_ = true;
  }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() {
    if (derived_) MPI_Type_free(&type_);
  }

  int count() const { return count_; }
  MPI_Datatype type() const { return type_; }

 private:
  int count_;
  MPI_Datatype type_;
  bool derived_ = false;
};

}  // namespace

/// One send or receive. Device memory goes through a pinned buffer, so MPI sees only host addresses.
class Message {
 public:
  Message(std::string_view operation, const void* buffer, std::size_t count, MPI_Datatype type, int peer,
          Stream stream)
      : runtime_(twinmem::detail::runtime()), operation_(operation) {
    require_mpi(operation);
    stream_ = runtime_.streams.resolve_uncaptured(stream, operation);
    if (peer != MPI_PROC_NULL) footprint_ = footprint_of(count, type);
    // From MPI_BOTTOM, a datatype may span several arrays.
    const std::size_t in_one_array = buffer == MPI_BOTTOM && !footprint_.contiguous ? 1 : footprint_.bytes;
    operand_ = runtime_.mirrors.operand(operation, shifted(buffer, footprint_.offset), in_one_array);
    if (!staged()) return;
    if (!footprint_.contiguous) {
      throw Error(fmt::format(
          "twinmem: {}: device memory needs a contiguous datatype; pack it, or use a plan", operation));
    }
    staging_ = runtime_.pools.staging(footprint_.bytes, operand_.device);
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  ~Message() {
    if (request_ == MPI_REQUEST_NULL) return;
    if (std::uncaught_exceptions() <= exceptions_ && mpi_running()) or_warn(operation_, [&] { wait(); });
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

  void send(const Counted& counted, int to, int tag, MPI_Comm comm) {
    const Phase phase(runtime_.timeline.get(), "isend", {}, footprint_.bytes);
    if (staged()) {
      if (!stream_) runtime_.streams.wait_all();
      const Copy copy = {staging_.data(), operand_.data, footprint_.bytes};
      {
        const Lease reading = runtime_.mirrors.touch(operand_, Access::Read, stream_);
        runtime_.copier.copy({Side::Host, HostMemory::Pinned, operand_.device}, {&copy, 1}, stream_);
      }
      if (stream_) runtime_.streams.wait(stream_);
    } else {
      hand_over_host_buffer(Access::Read);
    }
    check(MPI_Isend(origin(), counted.count(), counted.type(), to, tag, comm, &request_), "MPI_Isend");
  }

  void receive(const Counted& counted, int from, int tag, MPI_Comm comm) {
    receiving_ = true;
    if (from == MPI_PROC_NULL) {  // MPICH 4.0's MPI_Irecv leaves this out of the status
      return check(MPI_Recv(nullptr, 0, MPI_BYTE, from, tag, comm, &status_), "MPI_Recv");
    }
    if (!staged()) hand_over_host_buffer(Access::ReadWrite);
    check(MPI_Irecv(origin(), counted.count(), counted.type(), from, tag, comm, &request_), "MPI_Irecv");
  }

  MPI_Status wait() {
    if (request_ == MPI_REQUEST_NULL) return status_;
    require_mpi(operation_);
    const Phase phase(runtime_.timeline.get(), "message wait", {}, footprint_.bytes);
    check(MPI_Wait(&request_, &status_), "MPI_Wait");
    finish();
    return status_;
  }

  std::optional<MPI_Status> test() {
    if (request_ == MPI_REQUEST_NULL) return status_;
    require_mpi(operation_);
    int done = 0;
    check(MPI_Test(&request_, &done, &status_), "MPI_Test");
    if (done == 0) return std::nullopt;
    finish();
    return status_;
  }

 private:
  bool staged() const { return operand_.side == Side::Device; }

  void* origin() {
    if (footprint_.bytes == 0) return &status_;  // any host address
    return shifted(staged() ? staging_.data() : operand_.data, -footprint_.offset);
  }

  void hand_over_host_buffer(Access access) {
    if (footprint_.bytes == 0) return;
    runtime_.streams.wait(stream_);
    runtime_.mirrors.touch(operand_, access, {});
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
      // Again, since the block may have been synced while the message was on its way.
      runtime_.mirrors.touch(operand_, footprint_.contiguous ? Access::Write : Access::ReadWrite, {});
      runtime_.mirrors.wrote(operand_);
      return;
    }
    if (!footprint_.in_order && bytes % footprint_.element_bytes != 0) {
      throw Error(
          "twinmem: irecv: the message ends inside an element of a derived datatype, which device "
          "memory cannot take; receive it as a predefined type");
    }
    operand_.target.range.end = operand_.target.range.begin + bytes;
    if (!stream_) runtime_.streams.wait_all();
    runtime_.streams.refuse_capture(stream_.native, "the end of an irecv");
    const Lease writing = runtime_.mirrors.touch(operand_, Access::Write, stream_);
    const Copy copy = {operand_.data, staging_.data(), bytes};
    runtime_.copier.copy({Side::Device, HostMemory::Pinned, operand_.device}, {&copy, 1}, stream_);
    runtime_.mirrors.wrote(operand_);
    if (stream_) {
      staging_.release_after(stream_);
    } else {
      staging_.release_idle();
    }
  }

  Runtime& runtime_;
  std::string_view operation_;
  int exceptions_ = std::uncaught_exceptions();
  StreamRef stream_;
  Footprint footprint_;
  Operand operand_;
  Scratch staging_;
  bool receiving_ = false;
  MPI_Request request_ = MPI_REQUEST_NULL;
  MPI_Status status_ = {};
};

}  // namespace detail

int select_device(MPI_Comm comm) {
  constexpr std::string_view operation = "select_device";
  detail::require_communicator(comm, operation);
  const detail::OwnedCommunicator ranks(comm, operation);
  MPI_Comm node = MPI_COMM_NULL;
  detail::check(MPI_Comm_split_type(ranks.get().handle, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node),
                "MPI_Comm_split_type");
  int device = 0;
  MPI_Comm_rank(node, &device);
  MPI_Comm_free(&node);
  detail::collectively(ranks.get(), operation, [&] {
    device %= device_count();
    set_device(device);
  });
  twinmem::detail::runtime().backend->set_default_device(device);
  return device;
}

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
  auto message = std::make_unique<detail::Message>("isend", buffer, count, type, to, stream);
  message->send({to == MPI_PROC_NULL ? 0 : count, type}, to, tag, comm);
  return Request(std::move(message));
}

Request irecv(void* buffer, std::size_t count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              Stream stream) {
  auto message = std::make_unique<detail::Message>("irecv", buffer, count, type, from, stream);
  message->receive({from == MPI_PROC_NULL ? 0 : count, type}, from, tag, comm);
  return Request(std::move(message));
}

}  // namespace twinmem::mpi
