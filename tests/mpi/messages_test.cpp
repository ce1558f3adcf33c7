#include <algorithm>
#include <thread>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

int count_of(const MPI_Status& status, MPI_Datatype type) {
  int count = 0;
  MPI_Get_count(&status, type, &count);
  return count;
}

std::uint8_t stamp(int rank) { return static_cast<std::uint8_t>(rank + 1); }

TEST(SelectDevice, DealsANodesRanksToItsDevices) {
  EXPECT_EQ(mpi::select_device(MPI_COMM_WORLD), world_rank() % device_count());
  EXPECT_EQ(current_device(), world_rank() % device_count());
}

TEST(SelectDevice, AlsoHoldsForThreadsThatChooseNone) {
  const int chosen = mpi::select_device(MPI_COMM_WORLD);
  const auto device_of_a_new_block = [] {
    return manager().find(Array<int>(1).data()).value_or(Block{}).device_id;
  };
  std::thread([&] {
    EXPECT_EQ(device_of_a_new_block(), chosen);
    set_device(0);
    EXPECT_EQ(device_of_a_new_block(), 0);
  }).join();
}

TEST(Messages, FollowAStalledStreamAndNeverShowMpiDeviceMemory) {
  for (const AllocKind kind : {AllocKind::HostPinned, AllocKind::Mapped, AllocKind::Unified}) {
    if (kind == AllocKind::Unified && !managed_allowed()) continue;
    const OwnedStream stream;
    for (const Stream on : {Stream(stream), Stream()}) {
      Array<std::uint8_t> out(100000, {.kind = kind});
      Array<std::uint8_t> in(100000, {.kind = kind});
      const Wiretap tap;
      stall(stream, 2000);
      device_set(in.device_data(), in.size(), 0, stream);
      device_set(out.device_data(), out.size(), stamp(world_rank()), stream);
      mpi::Request receive =
          mpi::irecv(in.device_data(), in.size(), MPI_BYTE, rank_after(-1), 5, MPI_COMM_WORLD, on);
      mpi::Request send =
          mpi::isend(out.device_data(), out.size(), MPI_BYTE, rank_after(1), 5, MPI_COMM_WORLD, on);
      EXPECT_EQ(tap.messages().size(), 2U) << "both are posted before the calls return";
      EXPECT_FALSE(tap.saw_device_memory());
      EXPECT_EQ(receive.wait().MPI_SOURCE, rank_after(-1));
      send.wait();
      EXPECT_TRUE(peek(in.device_data(), in.size()) == Bytes(in.size(), stamp(rank_after(-1))));
    }
  }
}

TEST(Messages, MixWithPlainMpiInOrderAndUploadOnlyWhatArrives) {
  const Array<int> first = on_the_device(std::vector{1, 2, 3});
  const std::array<int, 2> second = {4, 5};
  Array<int> in = on_the_device(std::vector(4, -1));
  std::array<int, 4> plain = {};
  MPI_Request request = MPI_REQUEST_NULL;
  mpi::Request send = mpi::isend(first.data(), 3, MPI_INT, rank_after(1), 7, MPI_COMM_WORLD);
  MPI_Isend(second.data(), 2, MPI_INT, rank_after(1), 7, MPI_COMM_WORLD, &request);
  MPI_Recv(plain.data(), 4, MPI_INT, rank_after(-1), 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  mpi::Request receive = mpi::irecv(in.data(), 4, MPI_INT, rank_after(-1), MPI_ANY_TAG, MPI_COMM_WORLD);
  std::optional<MPI_Status> status;
  while (!status) status = receive.test();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(plain, (std::array{1, 2, 3, 0}));
  EXPECT_EQ(count_of(*status, MPI_INT), 2);
  EXPECT_EQ(receive.wait().MPI_TAG, 7);
  EXPECT_EQ(values_of(in), (std::vector{4, 5, -1, -1}));
}

TEST(Messages, AStagingBufferIsNotReusedBeforeItsUploadHasRun) {
  const OwnedStream stream;
  std::vector<Array<std::uint8_t>> arrays;
  for (std::uint8_t round = 0; round < 6; ++round) {
    const Bytes out(mib, round);
    Array<std::uint8_t>& in = arrays.emplace_back(mib, AllocOptions{.kind = AllocKind::Device});
    mpi::Request receive = mpi::irecv(in.data(), mib, MPI_BYTE, rank_after(-1), 1, MPI_COMM_WORLD, stream);
    MPI_Send(out.data(), mib, MPI_BYTE, rank_after(1), 1, MPI_COMM_WORLD);
    stall(stream, 2000);
  }
  for (std::uint8_t round = 0; round < 6; ++round) EXPECT_TRUE(values_of(arrays[round]) == Bytes(mib, round));
}

TEST(Messages, ThatAreEmptyOrForNobodyComplete) {
  mpi::Request receive = mpi::irecv(nullptr, 0, MPI_DOUBLE, rank_after(-1), 2, MPI_COMM_WORLD);
  mpi::isend(nullptr, 0, MPI_DOUBLE, rank_after(1), 2, MPI_COMM_WORLD).wait();
  EXPECT_EQ(count_of(receive.wait(), MPI_DOUBLE), 0);
  Array<int> array = on_the_device(std::vector{9});
  const Wiretap tap;
  EXPECT_EQ(mpi::irecv(array.data(), 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD).wait().MPI_SOURCE,
            MPI_PROC_NULL);
  EXPECT_FALSE(tap.saw_device_memory());
  EXPECT_EQ(values_of(array), std::vector{9});
}

TEST(Messages, TakeAStridedDatatypeOnEitherSide) {
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_INT, &column);
  MPI_Type_commit(&column);
  const std::vector<int> host = {1, 2, 3};
  Array<int> device = on_the_device(host);
  mpi::Request receive = mpi::irecv(device.data(), 2, MPI_INT, 0, 0, MPI_COMM_SELF);
  mpi::isend(host.data(), 1, column, 0, 0, MPI_COMM_SELF).wait();
  receive.wait();
  EXPECT_EQ(values_of(device), (std::vector{1, 3, 3}));
  const OwnedStream stream;
  Array<int> other = on_the_device(std::vector(3, -1));
  stall(stream, 2000);
  fill(device.data(), 1, 8, stream);
  receive = mpi::irecv(other.data(), 1, column, 0, 0, MPI_COMM_SELF, stream);
  mpi::isend(device.data(), 1, column, 0, 0, MPI_COMM_SELF, stream).wait();
  receive.wait();
  EXPECT_EQ(values_of(other), (std::vector{8, -1, 3}));
  EXPECT_TRUE(
      throws<InvalidPointer>([&] { mpi::isend(device.data(), 2, column, 0, 0, MPI_COMM_SELF).wait(); }));
  EXPECT_TRUE(
      throws<InvalidPointer>([&] { mpi::isend(device.data(), 4, MPI_INT, 0, 0, MPI_COMM_SELF).wait(); }));
  MPI_Type_free(&column);
}

TEST(Messages, CountAsTrackedAccesses) {
  Array<std::uint8_t> out(64);
  Array<std::uint8_t> in(64);
  const OwnedStream stream;
  std::ranges::fill(on_host(out, Access::Write), 3);
  std::ranges::fill(on_host(in, Access::Write), 1);
  mpi::Request receive = mpi::irecv(in.device_data(), 64, MPI_BYTE, 0, 0, MPI_COMM_SELF, stream);
  mpi::isend(out.device_data(), 32, MPI_BYTE, 0, 0, MPI_COMM_SELF, stream).wait();
  receive.wait();
  EXPECT_EQ(std::ranges::count(on_host(in, Access::Read), 3), 32);
  receive = mpi::irecv(&in[32], 32, MPI_BYTE, 0, 0, MPI_COMM_SELF);
  in.prefetch(Side::Device);
  mpi::isend(out.data(), 32, MPI_BYTE, 0, 0, MPI_COMM_SELF).wait();
  receive.wait();
  EXPECT_EQ(peek(on_device(in, Access::Read).data(), 64), Bytes(64, 3));
}

TEST(Messages, AnAbandonedReceiveIsCancelledAndGivesBackItsStagingBuffer) {
  if (!discrete()) GTEST_SKIP();
  Array<int> array = on_the_device(std::vector<int>(4 * mib, 1));
  const auto reserved_after_trim = [] {
    MemoryManager::instance().trim();
    return MemoryManager::instance().stats().reserved_bytes;
  };
  const std::size_t reserved = reserved_after_trim();
  for (int i = 0; i < 8; ++i) {
    EXPECT_TRUE(throws<std::logic_error>([&] {
      const mpi::Request never = mpi::irecv(array.data(), array.size(), MPI_INT, 0, 11, MPI_COMM_SELF);
      throw std::logic_error("unwinding");
    }));
  }
  EXPECT_LE(reserved_after_trim(), reserved);

  const int late = 2;
  mpi::Request receive = mpi::irecv(array.data(), 1, MPI_INT, 0, 11, MPI_COMM_SELF);
  MPI_Send(&late, 1, MPI_INT, 0, 11, MPI_COMM_SELF);
  receive.wait();
  EXPECT_EQ(values_of(array).front(), late);
}

TEST(Huge, AMessageOverTwoGibibytesArrivesWhole) {
  constexpr std::size_t bytes = (2048 * mib) + 4099;
  Array<std::uint8_t> array(bytes, {.kind = AllocKind::Device});
  fill(array.data(), bytes, 1);
  fill(array.data() + bytes - 5, 5, 2);
  Array<std::uint8_t> host(bytes, {.kind = AllocKind::HostOnly});
  mpi::Request receive = mpi::irecv(host.data(), bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF);
  mpi::isend(array.data(), bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF).wait();
  const MPI_Status status = receive.wait();
  MPI_Count received = 0;
  MPI_Get_elements_x(&status, MPI_BYTE, &received);
  EXPECT_EQ(static_cast<std::size_t>(received), bytes);
  for (std::size_t at = 0; at < bytes - 5; at += mib - 1) EXPECT_EQ(host[at], 1);
  EXPECT_EQ(host_bytes(&host[bytes - 6], 6), (Bytes{1, 2, 2, 2, 2, 2}));
}

TEST(Messages, AnAbandonedReceiveNeverWritesItsHostArray) {
  int value = 1;
  EXPECT_TRUE(throws<std::logic_error>([&] {
    const mpi::Request never = mpi::irecv(&value, 1, MPI_INT, 0, 13, MPI_COMM_SELF);
    throw std::logic_error("unwinding");
  }));
  const int late = 2;
  int received = 0;
  MPI_Sendrecv(&late, 1, MPI_INT, 0, 13, &received, 1, MPI_INT, 0, 13, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  EXPECT_EQ(value, 1);
}

TEST(Messages, AStridedReceiveKeepsDeviceWritesInItsGaps) {
  MPI_Datatype ends = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_BYTE, &ends);
  MPI_Type_commit(&ends);
  Array<std::uint8_t> array(3);
  std::ranges::fill(on_host(array, Access::Write), 1);
  mpi::Request receive = mpi::irecv(array.data(), 1, ends, 0, 0, MPI_COMM_SELF);
  fill(array.device_data() + 1, 1, 7);
  MPI_Send(Bytes{4, 5}.data(), 2, MPI_BYTE, 0, 0, MPI_COMM_SELF);
  receive.wait();
  EXPECT_EQ(host_bytes(on_host(array, Access::Read).data(), 3), (Bytes{4, 7, 5}));
  MPI_Type_free(&ends);
}

TEST(Messages, ThatPermuteDeviceDataLandAsOnTheHost) {
  const std::array lengths = {1, 1};
  const std::array places = {1, 0};
  MPI_Datatype swapped = MPI_DATATYPE_NULL;
  MPI_Datatype twice = MPI_DATATYPE_NULL;
  MPI_Type_indexed(2, lengths.data(), places.data(), MPI_INT, &swapped);
  MPI_Type_contiguous(2, swapped, &twice);
  MPI_Type_commit(&twice);
  Array<int> array = on_the_device(std::vector(4, -1));
  const auto receive = [&](const std::vector<int>& sent) {
    mpi::Request request = mpi::irecv(array.data(), 1, twice, 0, 0, MPI_COMM_SELF);
    MPI_Send(sent.data(), static_cast<int>(sent.size()), MPI_INT, 0, 0, MPI_COMM_SELF);
    return request;
  };
  receive({1, 2, 3, 4}).wait();
  EXPECT_EQ(values_of(array), (std::vector{2, 1, 4, 3}));
  receive({5, 6, 7}).wait();
  EXPECT_EQ(values_of(array), (std::vector{6, 5, 4, 7}));
  MPI_Type_free(&twice);
  MPI_Type_free(&swapped);
}

TEST(Messages, MayEndInsideADatatypeThatOnlyRepeatsAPredefinedOne) {
  MPI_Datatype four = MPI_DATATYPE_NULL;
#if MPI_VERSION >= 4
  MPI_Type_contiguous_c(4, MPI_INT, &four);
#else
  MPI_Type_contiguous(4, MPI_INT, &four);
#endif
  MPI_Type_commit(&four);
  Array<int> array = on_the_device(std::vector(4, -1));
  mpi::Request request = mpi::irecv(array.data(), 1, four, 0, 0, MPI_COMM_SELF);
  MPI_Send(std::array{1, 2, 3}.data(), 3, MPI_INT, 0, 0, MPI_COMM_SELF);
  request.wait();
  EXPECT_EQ(values_of(array), (std::vector{1, 2, 3, -1}));
  MPI_Type_free(&four);
}

TEST(Messages, WithABadEnvelopeGetAnErrorAndNotAnAbort) {
  int value = 0;
  const auto send = [&](int to, int tag, MPI_Comm comm) {
    return [=] { mpi::isend(&value, 1, MPI_INT, to, tag, comm).wait(); };
  };
  EXPECT_TRUE(throws<Error>(send(0, 0, MPI_COMM_NULL), {"isend", "MPI_COMM_NULL"}));
  EXPECT_TRUE(throws<Error>(send(1, 0, MPI_COMM_SELF), {"rank 1 is not one of 1"}));
  EXPECT_TRUE(throws<Error>(send(0, MPI_ANY_TAG, MPI_COMM_SELF), {"the tag"}));
  EXPECT_TRUE(throws<Error>([&] { mpi::irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL).wait(); },
                            {"irecv", "MPI_COMM_NULL"}));
}

TEST(SelectDevice, APlansDeviceIsCurrentWheneverMpiGetsItsMemory) {
  if (device_count() < 2 || transports().back() != Transport::Direct) GTEST_SKIP();
  const int before = current_device();
  set_device(1);
  mpi::HaloPlan plan(ring(), {{4, 1, 1}, {1, 0, 0}}, {.transport = Transport::Direct});
  Array<int> row(6, {.kind = AllocKind::Device});
  plan.exchange({mpi::field(row.data())});
  set_device(0);
  const Wiretap tap;
  plan.exchange({mpi::field(row.data())});
  EXPECT_TRUE(tap.saw_device_memory());
  for (const Wiretap::Message& message : tap.messages()) EXPECT_EQ(message.device, 1);
  EXPECT_EQ(current_device(), 0);
  set_device(before);
}

}  // namespace
}  // namespace twinmem::test
