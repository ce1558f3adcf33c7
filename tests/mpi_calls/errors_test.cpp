// What cannot be staged goes to an error handler with a message that names the call, and nothing is lost.
#include <array>
#include <chrono>

#include <twinmem/mpi.hpp>
#include <twinmem/sim.hpp>

#include "hardening/hardening.hpp"
#include "mpi_calls/trial.hpp"

namespace twinmem::test {
namespace {

TEST(Errors, AWindowOrABufferOfDeviceMemoryGoesToTheHandler) {
  Array<int> array = device_array(std::vector(1000, 1));
  const ErrorsReturnComm comm;
  static int handled = MPI_SUCCESS;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  // NOLINTNEXTLINE(*-non-const-parameter,cert-dcl50-cpp): MPI fixes the signature
  struct Handler {
    static void note(MPI_Comm* /*comm*/, int* code, ...) { handled = *code; }
  };
  MPI_Comm_create_errhandler(Handler::note, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  const Warnings warnings;
  MPI_Win window = MPI_WIN_NULL;
  const int code = MPI_Win_create(array.data(), 8, 1, MPI_INFO_NULL, comm, &window);
  EXPECT_EQ(handled, code);
  EXPECT_TRUE(mentions(error_text(code), {"MPI_Win_create", "not GPU-aware"}));
  EXPECT_EQ(warnings.lines().size(), 1U);
  EXPECT_TRUE(mentions(error_text(MPI_Buffer_attach(array.data(), 4000)), {"MPI_Buffer_attach"}));
}

TEST(Errors, OneSidedCallsTakeOnlyHostBuffers) {
  Array<int> array = device_array(std::vector{1});
  int* exposed = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_SELF, static_cast<void*>(&exposed), &window);
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  const Warnings warnings;
  const int value = 5;
  MPI_Win_fence(0, window);
  EXPECT_TRUE(mentions(error_text(MPI_Put(array.data(), 1, MPI_INT, 0, 0, 1, MPI_INT, window)), {"MPI_Put"}));
  EXPECT_TRUE(mentions(error_text(MPI_Fetch_and_op(&value, array.data(), MPI_INT, 0, 0, MPI_SUM, window)),
                       {"MPI_Fetch_and_op"}));
  EXPECT_EQ(MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window), MPI_SUCCESS);
  MPI_Win_fence(0, window);
  EXPECT_EQ(*exposed, 5);
  MPI_Win_free(&window);
}

int class_of(int code) {
  int error_class = MPI_SUCCESS;
  MPI_Error_class(code, &error_class);
  return error_class;
}

TEST(Errors, MpiStillReportsItsOwn) {
  Array<int> array = device_array(std::vector{1, 2, 3});
  const ErrorsReturnComm comm;
  EXPECT_EQ(class_of(MPI_Send(array.data(), -1, MPI_INT, 0, 0, comm)), MPI_ERR_COUNT);
  EXPECT_EQ(class_of(MPI_Send(array.data(), 1, MPI_DATATYPE_NULL, 0, 0, comm)), MPI_ERR_TYPE);
  EXPECT_EQ(class_of(MPI_Send(array.data(), 1, MPI_INT, 5, 0, comm)), MPI_ERR_RANK);
  EXPECT_EQ(class_of(MPI_Bcast(array.data(), 1, MPI_INT, 5, comm)), MPI_ERR_ROOT);
}

TEST(Errors, ATruncatedMessageStaysInItsBufferAndSparesTheOthers) {
  if (rank_count() == 1) GTEST_SKIP() << "Open MPI reports no truncation of a message to the sender itself";
  const ErrorsReturnComm errors_return;
  Array<int> array = device_array(std::vector(4, 0));
  const std::array sent = {1, 2, 3};
  std::array<MPI_Request, 2> requests = {};
  MPI_Irecv(array.data(), 1, MPI_INT, ring_rank(-1), 0, MPI_COMM_WORLD, requests.data());
  MPI_Irecv(array.data() + 2, 2, MPI_INT, ring_rank(-1), 1, MPI_COMM_WORLD, &requests[1]);
  MPI_Send(sent.data(), 3, MPI_INT, ring_rank(1), 0, MPI_COMM_WORLD);
  MPI_Send(sent.data(), 2, MPI_INT, ring_rank(1), 1, MPI_COMM_WORLD);
  std::array<MPI_Status, 2> statuses = {};
  // Open MPI's MPI_Waitall hangs on a request that has already failed.
  int code = MPI_SUCCESS;
  for (int is_over = 0; is_over == 0 && code == MPI_SUCCESS;)
    code = MPI_Testall(2, requests.data(), &is_over, statuses.data());
  EXPECT_EQ(class_of(code), MPI_ERR_IN_STATUS);
  EXPECT_EQ(class_of(statuses[0].MPI_ERROR), MPI_ERR_TRUNCATE);
  EXPECT_EQ(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_SUCCESS);
  MPI_Wait(requests.data(), MPI_STATUS_IGNORE);  // MPICH 5 has not released the failed request yet.
  const std::vector<int> values = contents_of(array);
  EXPECT_EQ(std::vector(values.begin() + 1, values.end()), (std::vector{0, 1, 2}));
}

TEST(Errors, OnlyBytesThatMoveMustLieInTheBlock) {
  Array<int> array = device_array(std::vector{1, 2});
  const ErrorsReturnComm comm;
  const Warnings warnings;
  EXPECT_TRUE(
      mentions(error_text(MPI_Send(array.data(), 3, MPI_INT, 0, 0, comm)), {"MPI_Send", "past its end"}));
  const int value = 7;
  EXPECT_EQ(
      MPI_Sendrecv(&value, 1, MPI_INT, 0, 0, array.data(), 1000, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE),
      MPI_SUCCESS);
  EXPECT_EQ(contents_of(array), (std::vector{7, 2}));
}

// This test has a process of its own, because MPICH 4.0 packs wrongly once thousands of datatypes have
// existed together.
TEST(DeepDatatypes, AreRefusedBeforeTheStackOverflows) {
  Array<int> array = device_array(std::vector{1});
  RandomTypes types;
  MPI_Datatype type = MPI_INT;
  const ErrorsReturnComm comm;
  const Warnings warnings;
  const auto nest_and_send = [&](int levels) {
    for (; levels > 0; --levels) {
      MPI_Type_contiguous(1, type, &type);
      type = types.keep(type);
    }
    return MPI_Sendrecv_replace(array.data(), 1, type, 0, 0, 0, 0, comm, MPI_STATUS_IGNORE);
  };
  EXPECT_EQ(nest_and_send(500), MPI_SUCCESS);
  EXPECT_TRUE(mentions(error_text(nest_and_send(1501)), {"MPI_Sendrecv_replace", "nested more than"}));
}

TEST(Errors, AGraphCannotHoldAStagedCall) {
  Array<int> array = device_array(std::vector{1});
  const ErrorsReturnComm comm;
  const Warnings warnings;
  const OwnedStream stream;
  int code = MPI_SUCCESS;
  int code_of_wait = MPI_SUCCESS;
  const int sent = 5;
  MPI_Request receive = MPI_REQUEST_NULL;
  MPI_Irecv(array.data(), 1, MPI_INT, 0, 0, comm, &receive);
  MPI_Send(&sent, 1, MPI_INT, 0, 0, comm);
  Graph graph(stream, [&] {
    code_of_wait = MPI_Wait(&receive, MPI_STATUS_IGNORE);
    fill(array.data(), 1, 2, stream);
    code = MPI_Allreduce(MPI_IN_PLACE, array.data(), 1, MPI_INT, MPI_SUM, comm);
  });
  EXPECT_TRUE(mentions(error_text(code), {"MPI_Allreduce", "Graph"}));
  EXPECT_TRUE(mentions(error_text(code_of_wait), {"MPI_Wait", "Graph"}));
  EXPECT_EQ(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPI_SUCCESS);
  EXPECT_EQ(contents_of(array), std::vector{5});
  graph.launch({});
  EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, array.data(), 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
  EXPECT_EQ(contents_of(array), std::vector{2});
}

TEST(Errors, TheResultsOfAnExchangeWithAFailedPeerAreNotSent) {
  if (rank_count() != 2) GTEST_SKIP();
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 1, std::array{2}.data(), std::array{1}.data(), 0, &ring);
  Array<int> row = device_array(std::vector(3, 0));
  mpi::HaloPlan plan(ring, {.cells = {1, 1, 1}, .ghost = {1, 0, 0}},
                     {.timeout = std::chrono::milliseconds(500)});
  mpi::BoundExchange halo = plan.bind({mpi::field(row.data())});
  const OwnedStream stream;
  if (own_rank() == 0) {
    const ErrorsReturnComm comm;
    const Warnings warnings;
    halo.enqueue(stream);
    detail::runtime().backend->streams().synchronize(stream.native());  // This is the program's own wait.
    EXPECT_TRUE(mentions(error_text(MPI_Allreduce(MPI_IN_PLACE, row.data(), 3, MPI_INT, MPI_SUM, comm)),
                         {"MPI_Allreduce", "did not answer"}));
  }
  MPI_Barrier(ring);
  MPI_Comm_free(&ring);
}

/// Makes calls that have every kind of staging state, and returns the first error. `arm` is called once the
/// datatype and the arrays exist.
int calls_that_may_fail(MPI_Comm comm, const std::function<void()>& arm,
                        const std::function<void()>& disarm) {
  RandomTypes types;
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(5, 1, std::array{8, 6, 4, 2, 0}.data(), MPI_INT, &made);
  MPI_Datatype type = types.keep(made);
  const std::vector<int> start = {1, 0, 2, 0, 3, 0, 4, 0, 5, 0};
  Array<int> array = device_array(start);
  std::array<MPI_Request, 2> requests = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  const int one = 1;
  const int zero = 0;
  manager().trim();
  arm();
  int code = MPI_Recv_init(array.data() + 1, 1, type, 0, 0, comm, requests.data());
  if (code == MPI_SUCCESS) code = MPI_Start(requests.data());
  const bool is_receiving = code == MPI_SUCCESS;
  if (code == MPI_SUCCESS) code = MPI_Isend(array.data(), 1, type, 0, 0, comm, &requests[1]);
  if (code != MPI_SUCCESS && is_receiving) MPI_Cancel(requests.data());
  if (code == MPI_SUCCESS) code = MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  if (code == MPI_SUCCESS)
    code = MPI_Alltoallw(array.data() + 1, &one, &zero, &type, array.data(), &one, &zero, &type, comm);
  if (code == MPI_SUCCESS) code = MPI_Allreduce(MPI_IN_PLACE, array.data(), 10, MPI_INT, MPI_SUM, comm);
  disarm();
  EXPECT_EQ(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
  if (requests[0] != MPI_REQUEST_NULL) MPI_Request_free(requests.data());
  const std::vector<int> values = contents_of(array);
  EXPECT_TRUE(values == (std::vector{1, 1, 2, 2, 3, 3, 4, 4, 5, 5}) ||
              (code != MPI_SUCCESS && values == start));
  if (code != MPI_SUCCESS) {
    EXPECT_TRUE(mentions(error_text(code), {"twinmem: MPI_"}));
  }
  return code;
}

TEST(Errors, EachAllocationMayFail) {
  if (!on_backend("sim")) GTEST_SKIP();
  const ErrorsReturnComm comm;
  const Warnings warnings;
  const auto sweep = [&] {
    int errors = 0;
    bool has_failed = true;
    for (long after = 0; has_failed; ++after) {
      const auto disarm = [&] { has_failed = std::exchange(allocations_until_failure(), -1) < 0; };
      errors += calls_that_may_fail(
                    comm, [&] { allocations_until_failure() = after; }, disarm) != MPI_SUCCESS
                    ? 1
                    : 0;
    }
    return errors;
  };
  EXPECT_GT(sweep(), 20);
  const std::size_t heap = heap_bytes();
  sweep();
  EXPECT_LE(heap_bytes(), heap + (4 * kib));
  EXPECT_TRUE(bookkeeping_is_consistent());
}

TEST(Errors, EachCallOfTheDriverMayFail) {
  if (!on_backend("sim")) GTEST_SKIP();
  const ErrorsReturnComm comm;
  const Warnings warnings;
  for (const sim::Call call : {sim::Call::Allocate, sim::Call::Copy, sim::Call::Launch}) {
    int errors = 0;
    for (const std::size_t times : {1U, 1000U}) {
      bool has_failed = true;
      for (std::size_t after = 0; has_failed; ++after) {
        std::size_t before = 0;
        const auto arm = [&] {
          before = sim::calls(call);
          sim::inject({call, after, times});
        };
        const auto disarm = [&] {
          has_failed = sim::calls(call) - before > after;
          sim::inject({call, 0, 0});
        };
        errors += calls_that_may_fail(comm, arm, disarm) != MPI_SUCCESS ? 1 : 0;
      }
    }
    EXPECT_GT(errors, 0);
  }
}

TEST(Errors, ACollectiveThatRanOutOfMemoryCanBeMadeAgain) {
  if (!on_backend("sim")) GTEST_SKIP();
  const ErrorsReturnComm errors_return;
  const Warnings warnings;
  Array<int> array = device_array(std::vector(20 * mib / sizeof(int), 1));
  const auto sum = [&] {
    return MPI_Allreduce(MPI_IN_PLACE, array.data(), static_cast<int>(array.size()), MPI_INT, MPI_SUM,
                         MPI_COMM_WORLD);
  };
  if (own_rank() == 0) {
    manager().trim();
    sim::inject({sim::Call::Allocate, 0, 1000});
    EXPECT_TRUE(mentions(error_text(sum()), {"MPI_Allreduce", "memory"}));
    sim::inject({sim::Call::Allocate, 0, 0});
  }
  EXPECT_EQ(sum(), MPI_SUCCESS);
  EXPECT_TRUE(contents_of(array) == std::vector(array.size(), rank_count()));
}

}  // namespace
}  // namespace twinmem::test
