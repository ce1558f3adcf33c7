// These tests check what the report says of the program's own MPI calls. Each rank talks to itself.
#include <array>

#include <twinmem/mpi.hpp>

#include "front/private_api.hpp"
#include "mpi/message_costs.hpp"
#include "mpi_calls/trial.hpp"

namespace twinmem::test {
namespace {

int rank_in_world() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

TEST(MeasuredCalls, CountEachCallOnceWithItsPeerAndTransport) {
  const Report before = report();
  const Array<int> from(10, {.kind = AllocKind::Device});
  std::array<int, 10> to = {};
  std::array<MPI_Request, 2> requests = {};
  MPI_Recv_init(to.data(), 10, MPI_INT, 0, 0, MPI_COMM_SELF, requests.data());
  MPI_Send_init(from.data(), 7, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[1]);
  for (int step = 0; step < 3; ++step) {
    MPI_Startall(2, requests.data());
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
  MPI_Sendrecv_replace(to.data(), 2, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  MPI_Send(to.data(), 2, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, to.data(), 3, MPI_INT, MPI_COMM_SELF);

  MessageCost starts = cost_of("MPI_Startall", before);
  EXPECT_EQ(starts.calls, 3U);
  EXPECT_EQ(starts.bytes_to[rank_in_world()], 84U);
  EXPECT_EQ(starts.transports, std::set<std::string>{"staged"});
  EXPECT_EQ(cost_of("MPI_Send_init", before).bytes_sent, 0U);
  EXPECT_TRUE(cost_of("MPI_Waitall", before).wait_for.contains(rank_in_world()));
  EXPECT_EQ(cost_of("MPI_Sendrecv_replace", before).bytes_sent, 8U);
  EXPECT_EQ(cost_of("MPI_Sendrecv_replace", before).transports, std::set<std::string>{"MPI"});
  EXPECT_EQ(cost_of("MPI_Send", before).bytes_sent, 0U);
  EXPECT_EQ(cost_of("MPI_Allgather", before).bytes_sent, 12U);
}

TEST(MeasuredCalls, LeaveOutTwinmemsOwn) {
  const auto calls_of_mpi = [] {
    std::size_t calls = 0;
    for (const MessageReport& row : report().messages)
      calls += row.operation.starts_with("MPI_") ? row.calls : 0;
    return calls;
  };
  const std::size_t before = calls_of_mpi();
  std::array<double, 2> values = {};
  mpi::bind_allreduce(MPI_COMM_WORLD, values.data(), 2, mpi::Reduce::Sum).enqueue({});
  mpi::Request send = mpi::isend(values.data(), 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF);
  mpi::irecv(&values[1], 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF).wait();
  send.wait();
  EXPECT_EQ(calls_of_mpi(), before);
}

TEST(MeasuredCalls, KeepTheirTotalsInBoundedMemory) {
  detail::MessageStatistics statistics;
  constexpr int lines = 2000;
  constexpr int peers = 30;
  for (int line = 1; line <= lines; ++line) {
    detail::MessageStatistics::Operation& operation = statistics.operation("HaloPlan", {"main.cpp", line});
    ++operation.calls;
    for (int peer = 0; peer < peers; ++peer)
      ++statistics.peer(operation, peer, "ipc", WaitMeasure::Timed).bytes_sent;
  }
  const std::vector<MessageReport> rows = statistics.rows();
  std::size_t peer_rows = 0;
  std::size_t bytes = 0;
  for (const MessageReport& row : rows) {
    peer_rows += row.peers.size();
    for (const PeerReport& peer : row.peers) bytes += peer.bytes_sent;
  }
  EXPECT_EQ(rows.size(), 1025U);
  EXPECT_LE(peer_rows, 16384 + rows.size());
  EXPECT_EQ(bytes, std::size_t{lines} * peers);
}

}  // namespace
}  // namespace twinmem::test
