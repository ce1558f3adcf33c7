// These tests run in check mode. A large message goes straight from one process's memory to another's, where
// a protected page would give an error.
#include <algorithm>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

constexpr int checked_count = 100001;

/// Makes an array of ones, and changes its second half on the device.
Array<int> half_stale(std::string_view label) {
  Array<int> array(2 * std::size_t{checked_count}, {.label = label});
  std::ranges::fill(array, 1);
  array.to_device();
  fill(array.device_data() + checked_count, checked_count, 0x02020202);
  return array;
}

TEST(Checked, MpiSendsCurrentBytesAndReceivesOverStaleOnes) {
  const Warnings warnings;
  const OwnedStream stream;
  for (int form = 0; form < 4; ++form) {
    Array<int> u = half_stale("u");
    int* const stale = &u[checked_count];
    std::array<MPI_Request, 2> requests = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    u[0] = 5;
    if (form == 0) {
      MPI_Sendrecv(u.data(), checked_count, MPI_INT, rank_after(1), 0, stale, checked_count, MPI_INT,
                   rank_after(-1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (form == 1) {
      MPI_Irecv(stale, checked_count, MPI_INT, rank_after(-1), 0, MPI_COMM_WORLD, requests.data());
      MPI_Isend(u.data(), checked_count, MPI_INT, rank_after(1), 0, MPI_COMM_WORLD, &requests[1]);
    } else if (form == 2) {
      MPI_Allreduce(u.data(), stale, checked_count, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    } else {
      MPI_Send(stale, checked_count, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
      if (world_rank() == 0) std::copy_n(u.data(), checked_count, stale);
      MPI_Ibcast(stale, checked_count, MPI_INT, 0, MPI_COMM_WORLD, requests.data());
    }
    stream.wait();  // This closes every page that MPI has not been given.
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(stale[0], 5) << form;
    EXPECT_EQ(std::ranges::count(u, 1), 2 * (checked_count - 1)) << form;
    u.to_device();
  }
  EXPECT_EQ(warnings.lines(), std::vector<std::string>());
}

TEST(Checked, MpiThatReadsStaleBytesIsReported) {
  const Warnings warnings;
  std::vector<int> received(2 * std::size_t{checked_count});
  const Array<int> sent = half_stale("sent");
  MPI_Sendrecv(sent.data(), 2 * checked_count, MPI_INT, rank_after(1), 0, received.data(), 2 * checked_count,
               MPI_INT, rank_after(-1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT_EQ(received.back(), 1);
  Array<int> summed = half_stale("summed");
  MPI_Allreduce(MPI_IN_PLACE, &summed[checked_count + 1], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  ASSERT_EQ(warnings.lines().size(), 2);
  EXPECT_TRUE(mentions(warnings.lines()[0], {"of 'sent'", "reads byte 40000"}));
  EXPECT_TRUE(mentions(warnings.lines()[1], {"reads byte 400008 of 'summed'"}));
}

TEST(Checked, AReceiveOfAPartLeavesTheRestStale) {
  const Warnings warnings;
  const int one = 1;
  for (const std::string_view form : {"gathered", "from nobody"}) {
    Array<int> u = half_stale(form);
    if (form == "gathered") {
      MPI_Allgather(&one, 1, MPI_INT, &u[checked_count], 1, MPI_INT, MPI_COMM_WORLD);
    } else {
      MPI_Recv(&u[checked_count], checked_count, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
    }
    EXPECT_EQ(+static_cast<volatile int&>(u[u.size() - 1]), 1);
  }
  ASSERT_EQ(warnings.lines().size(), 2);
  EXPECT_TRUE(mentions(warnings.lines()[1], {"'from nobody'"}));
}

TEST(Checked, AnExchangeOrAReductionOfAFieldThatWasNotUploadedIsReported) {
  const Warnings warnings;
  const OwnedStream stream;
  mpi::HaloPlan plan(ring(), {.cells = {1000, 1, 1}, .ghost = {1, 0, 0}});
  Array<double> u(1002, {.label = "exchanged"});
  Array<double> v(1002, {.label = "reduced"});
  for (Array<double>* array : {&u, &v}) std::ranges::fill(*array, 1.0);
  plan.exchange({mpi::field(u.device_data())}, {.stream = stream});
  stream.wait();
  static_cast<void>(plan.reduce({mpi::Reduction::sum(mpi::field(v.device_data()))}, stream));
  ASSERT_EQ(warnings.lines().size(), 2);
  EXPECT_TRUE(
      mentions(warnings.lines()[0], {"twinmem's", "of 'exchanged'", "never been synced", "call to_device"}));
  EXPECT_TRUE(mentions(warnings.lines()[1], {"of 'reduced'"}));
}

}  // namespace
}  // namespace twinmem::test
