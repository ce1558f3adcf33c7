// Random messages round a ring must leave what the same messages leave in host buffers.
#include <algorithm>
#include <array>
#include <memory>
#include <numeric>

#include "mpi_calls/trial.hpp"

namespace twinmem::test {
namespace {

struct TestMessage {
  void* buffer;
  int count;
  MPI_Datatype type;
};

/// Returns this rank's end of a send and of a receive, which may have room to spare.
std::pair<TestMessage, TestMessage> random_messages(Trial& trial) {
  const unsigned signature = trial.signature();
  const int count = trial.shared().one_in(20) ? 40 : trial.shared().between(0, 4);
  TestMessage out = {nullptr, count, trial.type(signature)};
  TestMessage in = {nullptr, count + trial.own().between(0, 1), trial.type(signature)};
  for (TestMessage* message : {&out, &in}) {
    const bool is_null = message->count == 0 && trial.own().one_in(2);
    message->buffer = is_null ? nullptr : trial.buffer(message->type, message->count);
  }
  return {out, in};
}

/// Calls one of MPI's functions that wait or test, and returns the indices of the requests that it reported.
std::vector<int> complete_some(int way, std::vector<MPI_Request>& requests, const std::vector<bool>& is_over,
                               MPI_Status* statuses) {
  const int count = static_cast<int>(requests.size());
  std::vector<int> indices(requests.size());
  int done = 1;
  indices[0] = static_cast<int>(std::ranges::find(is_over, false) - is_over.begin());
  MPI_Request& first = requests.at(static_cast<std::size_t>(indices[0]));
  MPI_Status* const status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses;
  if (way == 0) MPI_Wait(&first, status);
  if (way == 1) MPI_Test(&first, &done, status);
  if (way == 2) MPI_Waitany(count, requests.data(), indices.data(), status);
  if (way == 3) MPI_Testany(count, requests.data(), indices.data(), &done, status);
  if (way == 4) MPI_Waitsome(count, requests.data(), &done, indices.data(), statuses);
  if (way == 5) MPI_Testsome(count, requests.data(), &done, indices.data(), statuses);
  if (way == 6) MPI_Waitall(count, requests.data(), statuses);
  if (way == 7) MPI_Testall(count, requests.data(), &done, statuses);
  if (way >= 6) std::iota(indices.begin(), indices.end(), 0);
  indices.resize(static_cast<std::size_t>(way >= 6 ? done * count : done));
  return indices;
}

/// Completes the requests in one of the eight ways. The first `receives.size()` of them are receives.
void complete_all(Trial& trial, std::vector<MPI_Request>& requests,
                  const std::vector<TestMessage>& receives) {
  const int way = trial.own().between(0, 7);
  const bool ignores_statuses = trial.own().one_in(2);
  std::vector<bool> is_over(requests.size());
  std::vector<MPI_Status> reported(requests.size());
  std::vector<MPI_Status> by_request(requests.size());
  while (std::ranges::count(is_over, false) != 0) {
    const std::vector<int> indices =
        complete_some(way, requests, is_over, ignores_statuses ? MPI_STATUSES_IGNORE : reported.data());
    for (std::size_t i = 0; i < indices.size(); ++i) {
      is_over.at(static_cast<std::size_t>(indices[i])) = true;
      by_request.at(static_cast<std::size_t>(indices[i])) = reported[i];
    }
  }
  for (std::size_t i = 0; i < receives.size() && !ignores_statuses; ++i)
    trial.record(by_request[i], receives[i].type);
}

/// Gives MPI room for buffered sends while it lives.
class SendBuffer {
 public:
  SendBuffer() { MPI_Buffer_attach(room_.data(), static_cast<int>(room_.size())); }
  SendBuffer(const SendBuffer&) = delete;
  SendBuffer& operator=(const SendBuffer&) = delete;
  ~SendBuffer() {
    void* address = nullptr;
    int size = 0;
    MPI_Buffer_detach(static_cast<void*>(&address), &size);
  }

 private:
  Bytes room_ = Bytes(16 * mib);
};

TEST(PointToPoint, EverySendModeAndEveryCompletion) {
  const SendBuffer room;
  expect_same_as_on_host(150, [](Trial& trial) {
    std::vector<TestMessage> sends;
    std::vector<TestMessage> receives;
    std::vector<MPI_Request> requests;
    for (int tag = 0, messages = trial.shared().one_in(10) ? 14 : trial.shared().between(1, 3);
         tag < messages; ++tag) {
      const auto [out, in] = random_messages(trial);
      sends.push_back(out);
      receives.push_back(in);
      MPI_Irecv(in.buffer, in.count, in.type, ring_rank(-1), tag, MPI_COMM_WORLD, &requests.emplace_back());
    }
    MPI_Barrier(MPI_COMM_WORLD);  // A ready send needs its receive to be posted.
    for (int tag = 0; const TestMessage& out : sends) {
      const auto mode = static_cast<std::size_t>(trial.own().between(0, 3));
      if (trial.own().one_in(2)) {
        std::array{MPI_Send, MPI_Bsend, MPI_Ssend, MPI_Rsend}.at(mode)(out.buffer, out.count, out.type,
                                                                       ring_rank(1), tag++, MPI_COMM_WORLD);
      } else {
        std::array{MPI_Isend, MPI_Ibsend, MPI_Issend, MPI_Irsend}.at(mode)(
            out.buffer, out.count, out.type, ring_rank(1), tag++, MPI_COMM_WORLD, &requests.emplace_back());
      }
    }
    complete_all(trial, requests, receives);
  });
}

TEST(PointToPoint, PersistentRequestsTakeTheContentsAtEachStart) {
  const SendBuffer room;
  expect_same_as_on_host(40, [](Trial& trial) {
    const auto [out, in] = random_messages(trial);
    std::vector<MPI_Request> requests(2);
    const auto mode = static_cast<std::size_t>(trial.own().between(0, 3));
    MPI_Recv_init(in.buffer, in.count, in.type, ring_rank(-1), 0, MPI_COMM_WORLD, requests.data());
    std::array{MPI_Send_init, MPI_Bsend_init, MPI_Ssend_init, MPI_Rsend_init}.at(mode)(
        out.buffer, out.count, out.type, ring_rank(1), 0, MPI_COMM_WORLD, &requests[1]);
    for (int round = 0; round < 3; ++round) {
      if (out.buffer != nullptr) trial.refill(static_cast<std::byte*>(out.buffer));
      if (mode == 3) MPI_Start(requests.data());
      MPI_Barrier(MPI_COMM_WORLD);
      mode == 3 ? MPI_Start(&requests[1]) : MPI_Startall(2, requests.data());
      complete_all(trial, requests, {in});
      trial.record_buffers();
      // A wait for a request that is not active must not bring the old message back.
      if (in.buffer != nullptr) trial.refill(static_cast<std::byte*>(in.buffer));
      MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
      trial.record_buffers();
    }
    for (MPI_Request& request : requests) MPI_Request_free(&request);
  });
}

TEST(PointToPoint, BlockingReceivesAndMatchedProbes) {
  expect_same_as_on_host(60, [](Trial& trial) {
    const auto [out, in] = random_messages(trial);
    MPI_Request send = MPI_REQUEST_NULL;
    MPI_Isend(out.buffer, out.count, out.type, ring_rank(1), 3, MPI_COMM_WORLD, &send);
    MPI_Status status = {};
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Request receive = MPI_REQUEST_NULL;
    const int way = trial.own().between(0, 2);
    if (way != 0) MPI_Mprobe(ring_rank(-1), 3, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    if (way == 0)
      MPI_Recv(in.buffer, in.count, in.type, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    if (way == 1) MPI_Mrecv(in.buffer, in.count, in.type, &message, &status);
    if (way == 2) MPI_Imrecv(in.buffer, in.count, in.type, &message, &receive);
    if (way == 2) MPI_Wait(&receive, &status);
    trial.record(status, in.type);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
  });
}

TEST(PointToPoint, SendrecvAndItsInPlaceFormAlongALine) {
  expect_same_as_on_host(60, [](Trial& trial) {
    const auto [out, in] = random_messages(trial);
    const bool is_ring = trial.shared().one_in(2);
    const int to = is_ring || ring_rank(1) != 0 ? ring_rank(1) : MPI_PROC_NULL;
    const int from = is_ring || own_rank() != 0 ? ring_rank(-1) : MPI_PROC_NULL;
    MPI_Status status = {};
    MPI_Sendrecv(out.buffer, out.count, out.type, to, 1, in.buffer, in.count, in.type, from, 1,
                 MPI_COMM_WORLD, &status);
    trial.record(status, in.type);
    trial.record_buffers();
    MPI_Sendrecv_replace(out.buffer, out.count, out.type, to, 2, from, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#if MPI_VERSION >= 4
    trial.record_buffers();
    MPI_Sendrecv_c(out.buffer, out.count, out.type, to, 3, in.buffer, in.count, in.type, from, 3,
                   MPI_COMM_WORLD, &status);
#endif
  });
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
TEST(PointToPoint, NonBlockingSendrecv) {
  expect_same_as_on_host(10, [](Trial& trial) {
    // MPICH 4.0 frees a derived datatype too early in these calls.
    MPI_Request request = MPI_REQUEST_NULL;
    void* const out = trial.buffer(MPI_INT, 5);
    MPI_Isendrecv(out, 5, MPI_INT, ring_rank(1), 0, trial.buffer(MPI_INT, 9), 9, MPI_INT, ring_rank(-1), 0,
                  MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Isendrecv_replace(out, 5, MPI_INT, ring_rank(1), 0, ring_rank(-1), 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  });
}
#endif

TEST(PointToPoint, AShortMessageMayEndInsideAnElement) {
  expect_same_as_on_host(30, [](Trial& trial) {
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Type_indexed(3, std::array{3, 1, 2}.data(), std::array{7, 5, 0}.data(), MPI_SHORT, &made);
    MPI_Datatype scattered = trial.types().keep(made);
    const int count = trial.shared().between(0, 18);
    void* const out = trial.buffer(MPI_SHORT, count);
    MPI_Status status = {};
    MPI_Sendrecv(out, count, MPI_SHORT, ring_rank(1), 0, trial.buffer(scattered, 3), 3, scattered,
                 ring_rank(-1), 0, MPI_COMM_WORLD, &status);
    trial.record(status, scattered);
  });
}

TEST(PointToPoint, AbsoluteAddressesMayMixHostAndDeviceArrays) {
  expect_same_as_on_host(60, [](Trial& trial) {
    std::array<unsigned, 4> signatures = {};
    std::ranges::generate(signatures, [&] { return trial.signature(); });
    const auto from_bottom = [&] {
      const std::array lengths = {1, 2, 1, 3};
      std::array<MPI_Datatype, 4> types = {};
      std::array<MPI_Aint, 4> addresses = {};
      for (std::size_t i = 0; i < types.size(); ++i) {
        types.at(i) = trial.type(signatures.at(i));
        MPI_Get_address(trial.buffer(types.at(i), lengths.at(i)), &addresses.at(i));
      }
      MPI_Datatype made = MPI_DATATYPE_NULL;
      MPI_Type_create_struct(4, lengths.data(), addresses.data(), types.data(), &made);
      return trial.types().keep(made);
    };
    MPI_Datatype out = from_bottom();
    MPI_Datatype in = from_bottom();
    MPI_Sendrecv(MPI_BOTTOM, 1, out, ring_rank(1), 0, MPI_BOTTOM, 1, in, ring_rank(-1), 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  });
}

TEST(PointToPoint, DifferencesOfAddressesMayMixHostAndDeviceArrays) {
  expect_same_as_on_host(12, [](Trial& trial) {
    int on_stack = own_rank() + 1;
    const auto on_heap = std::make_unique<int>(own_rank() + 2);
    const auto from_stack = [&](const void* address) {
      return static_cast<MPI_Aint>(reinterpret_cast<std::uintptr_t>(address) -
                                   reinterpret_cast<std::uintptr_t>(&on_stack));
    };
    // The heap is below the device's memory, and the stack is above it.
    const std::array<MPI_Aint, 3> places = {0, from_stack(trial.buffer(MPI_INT, 1)),
                                            from_stack(on_heap.get())};
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Type_create_hindexed_block(3, 1, places.data(), MPI_INT, &made);
    MPI_Sendrecv_replace(&on_stack, 1, trial.types().keep(made), ring_rank(1), 0, ring_rank(-1), 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_create_hvector(2, 1, places[1] - places[2], MPI_INT, &made);
    MPI_Sendrecv_replace(on_heap.get(), 1, trial.types().keep(made), ring_rank(1), 0, ring_rank(-1), 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    trial.record(on_stack);
    trial.record(*on_heap);
  });
}

TEST(PointToPoint, GetStatusUnpacksOnceAndTheWaitDoesNotAgain) {
  expect_same_as_on_host(10, [](Trial& trial) {
    const auto [out, in] = random_messages(trial);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(in.buffer, in.count, in.type, ring_rank(-1), 0, MPI_COMM_WORLD, &request);
    MPI_Send(out.buffer, out.count, out.type, ring_rank(1), 0, MPI_COMM_WORLD);
    for (int is_over = 0; is_over == 0;) MPI_Request_get_status(request, &is_over, MPI_STATUS_IGNORE);
    trial.record_buffers();
    if (in.buffer != nullptr) trial.refill(static_cast<std::byte*>(in.buffer));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  });
}

TEST(PointToPoint, ACancelledReceiveWritesNothing) {
  expect_same_as_on_host(10, [](Trial& trial) {
    const TestMessage in = random_messages(trial).second;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(in.buffer, in.count, in.type, ring_rank(-1), 77, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Status status = {};
    MPI_Wait(&request, &status);
    int is_cancelled = 0;
    MPI_Test_cancelled(&status, &is_cancelled);
    EXPECT_NE(is_cancelled, 0);
  });
}

TEST(PointToPoint, RequestsDatatypesAndCommunicatorsMayBeFreedWhileActive) {
  expect_same_as_on_host(30, [](Trial& trial) {
    const auto [out, in] = random_messages(trial);
    MPI_Comm comm = MPI_COMM_NULL;
    std::array<MPI_Datatype, 2> types = {};
    std::array<MPI_Request, 2> requests = {};
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_dup(in.type, types.data());
    MPI_Type_dup(out.type, &types[1]);
    MPI_Irecv(in.buffer, in.count, types[0], ring_rank(-1), 0, comm, requests.data());
    MPI_Type_free(types.data());
    const bool frees_requests = trial.shared().one_in(2) && size_of(out.type) * out.count < 200;
    if (frees_requests) MPI_Request_free(requests.data());
    MPI_Barrier(comm);
    MPI_Issend(out.buffer, out.count, types[1], ring_rank(1), 0, comm, &requests[1]);
    MPI_Type_free(&types[1]);
    if (frees_requests) {
      MPI_Request_free(&requests[1]);
      // A small message has arrived once a later one from the same rank has.
      MPI_Isend(nullptr, 0, MPI_INT, ring_rank(1), 0, comm, &requests[1]);
      MPI_Message later = MPI_MESSAGE_NULL;
      MPI_Mprobe(ring_rank(-1), 0, comm, &later, MPI_STATUS_IGNORE);
      // A GPU-aware MPI may still be copying it.
      for (int i = 0; on_real_gpu() && i < 2000; ++i) MPI_Barrier(comm);
      trial.record_buffers();
      MPI_Mrecv(nullptr, 0, MPI_INT, &later, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&comm);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
  });
}

}  // namespace
}  // namespace twinmem::test
