// These tests check what staging costs, and how it works with the rest of twinmem. Each rank talks to itself.
#include <dlfcn.h>
#include <sys/mman.h>

#include <array>
#include <numeric>
#include <thread>

#include <twinmem/mpi.hpp>
#include <twinmem/sim.hpp>

#include "hardening/hardening.hpp"
#include "mpi_calls/profiler.hpp"
#include "mpi_calls/trial.hpp"

namespace twinmem::test {
namespace {

MPI_Datatype every_other(RandomTypes& types, int count, MPI_Datatype old = MPI_INT) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, 1, 2, old, &made);
  return types.keep(made);
}

void send_to_self(const void* from, MPI_Datatype from_type, void* to, MPI_Datatype to_type, int count = 1) {
  MPI_Sendrecv(from, count, from_type, 0, 0, to, count, to_type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

TEST(Staging, AHaloTakesALaunchForEachSendAndOneForAllReceives) {
  if (!on_backend("sim")) GTEST_SKIP();
  RandomTypes types;
  const std::array places = {9, 2, 7, 0, 4};
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(5, 1, places.data(), every_other(types, 3), &made);
  MPI_Datatype face = types.keep(made);
  Array<int> field(1200, {.kind = AllocKind::Device});
  const auto step = [&] {
    std::array<MPI_Request, 12> requests = {};
    for (std::size_t i = 0; i < 6; ++i)
      MPI_Irecv(field.data() + (100 * i), 1, face, 0, 0, MPI_COMM_SELF, &requests.at(i));
    for (std::size_t i = 6; i < 12; ++i)
      MPI_Isend(field.data() + (100 * i), 1, face, 0, 0, MPI_COMM_SELF, &requests.at(i));
    MPI_Waitall(12, requests.data(), MPI_STATUSES_IGNORE);
  };
  const auto counts = [] {
    using enum sim::Call;
    return std::array{sim::calls(Allocate), sim::calls(Copy), sim::calls(WaitForDevice), sim::calls(Launch),
                      sim::calls(Wait)};
  };
  step();
  std::array expected = counts();
  const std::size_t heap = heap_bytes();
  for (int i = 0; i < 10; ++i) step();
  expected[3] += 70;
  expected[4] += 70;
  EXPECT_EQ(counts(), expected);
  EXPECT_LE(heap_bytes(), heap + kib);
}

TEST(Staging, ReceivesSideBySideMayLieInTwoAllocations) {
  constexpr std::size_t bytes = 2 * mib;
  detail::MemoryApi& driver = detail::runtime().backend->memory();
  std::array<void*, 4> arrays = {};
  for (void*& array : arrays) array = driver.allocate(detail::Space::Device, bytes, 0);
  std::ranges::sort(arrays);
  // The driver usually places allocations of this size next to each other.
  for (std::size_t i = 0; i + 1 < arrays.size(); ++i) {
    const std::array targets = {static_cast<std::uint8_t*>(arrays.at(i)) + bytes - kib,
                                static_cast<std::uint8_t*>(arrays.at(i + 1))};
    const Bytes sent = pattern(2 * kib, static_cast<unsigned>(i) + 1);
    std::array<MPI_Request, 2> requests = {};
    for (std::size_t k = 0; k < 2; ++k)
      MPI_Irecv(targets.at(k), kib, MPI_BYTE, 0, 0, MPI_COMM_SELF, &requests.at(k));
    for (std::size_t k = 0; k < 2; ++k) MPI_Send(&sent[k * kib], kib, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    for (std::size_t k = 0; k < 2; ++k) EXPECT_EQ(peek(targets.at(k), kib), host_bytes(&sent[k * kib], kib));
  }
  for (void* const array : arrays) driver.deallocate(detail::Space::Device, array, bytes, 0);
}

TEST(Staging, ADescriptionGrowsWithTheDefinitionAndNotWithTheCounts) {
  RandomTypes types;
  // Each level holds the one below twice, so the type has 2,048 leaves, and then a million copies of those.
  MPI_Datatype type = MPI_CHAR;
  for (int level = 0; level < 11; ++level) {
    const std::array<MPI_Aint, 2> places = {extent_of(type) + 1, 0};
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Type_create_struct(2, std::array{1, 1}.data(), places.data(), std::array{type, type}.data(), &made);
    type = types.keep(made);
  }
  MPI_Datatype placed = MPI_DATATYPE_NULL;
  MPI_Type_create_hindexed_block(1, 1, std::array<MPI_Aint, 1>{mib}.data(), every_other(types, 1000000, type),
                                 &placed);
  MPI_Datatype many = types.keep(placed);
  // twinmem analyses any datatype that is used from MPI_BOTTOM, and this request is never started.
  MPI_Request request = MPI_REQUEST_NULL;
  const std::size_t before = heap_bytes();
  MPI_Send_init(MPI_BOTTOM, 1, many, 0, 0, MPI_COMM_SELF, &request);
  EXPECT_GT(heap_bytes(), before);
  EXPECT_LT(heap_bytes(), before + (16 * kib));
  MPI_Request_free(&request);
}

TEST(Staging, ManyOrHugeMessagesPinOnlyUpToALimit) {
  RandomTypes types;
  constexpr int count = 9 * mib;
  std::vector<std::uint64_t> values(std::size_t{2} * count);
  std::iota(values.begin(), values.end(), 0);
  const Array<std::uint64_t> from = device_array(values);
  Array<std::uint64_t> to(values.size(), {.kind = AllocKind::Device});
  fill(to.data(), to.size(), std::uint64_t{0});

  send_to_self(from.data() + 1, every_other(types, count, MPI_UINT64_T), to.data(),
               every_other(types, count, MPI_UINT64_T));
  EXPECT_EQ(classify(latest_first_argument()), MemoryType::Pageable);
  MPI_Sendrecv_replace(to.data(), count, MPI_UINT64_T, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  for (std::uint64_t& value : values) value = value % 2 == 0 ? value + 1 : 0;
  EXPECT_TRUE(contents_of(to) == values);

  std::vector<MPI_Request> requests;
  const auto is_pinned_for = [&](int bytes) {
    MPI_Irecv(to.data(), bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF, &requests.emplace_back());
    return classify(latest_first_argument()) == MemoryType::Pinned;
  };
  for (int i = 0; i < 8; ++i) EXPECT_EQ(is_pinned_for(32 * mib), i < 6);
  EXPECT_TRUE(is_pinned_for(kib)) << "large buffers leave room for small ones";
  for (MPI_Request& request : requests) MPI_Cancel(&request);
  MPI_Waitall(9, requests.data(), MPI_STATUSES_IGNORE);
  manager().trim();
}

TEST(Huge, PartsOfOverTwoGibibytesInAll) {
  // The program's displacements are all zero, but the third part starts 2 GiB into the staged copy.
  constexpr int rows = 1025;
  constexpr std::size_t part_bytes = rows * mib;
  RandomTypes types;
  std::array<MPI_Datatype, 3> parts = {};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::array<MPI_Aint, 1> place = {static_cast<MPI_Aint>(i * part_bytes)};
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Type_create_hindexed_block(1, i == 2 ? 8 : part_bytes, place.data(), MPI_BYTE, &made);
    parts.at(i) = types.keep(made);
  }
  if (rank_count() != 3) GTEST_SKIP();
  const bool sends = own_rank() == 0;
  Array<std::uint8_t> array(sends ? (2 * part_bytes) + 8 : 8, {.kind = AllocKind::Device});
  fill(array.data(), array.size(), std::uint8_t{1});
  if (sends) fill(array.data() + (2 * part_bytes), 8, std::uint8_t{2});
  Bytes received(own_rank() == 2 ? 8 : part_bytes);
  const std::array<int, 3> zeros = {};
  const std::vector<int> send_counts(3, sends ? 1 : 0);
  const std::array receive_counts = {static_cast<int>(received.size()), 0, 0};
  const std::array<MPI_Datatype, 3> bytes = {MPI_BYTE, MPI_BYTE, MPI_BYTE};
  MPI_Alltoallw(array.data(), send_counts.data(), zeros.data(), parts.data(), received.data(),
                receive_counts.data(), zeros.data(), bytes.data(), MPI_COMM_WORLD);
  EXPECT_EQ(static_cast<std::size_t>(std::ranges::count(received, own_rank() == 2 ? 2 : 1)), received.size());
}

TEST(Huge, AStridedMessageOfOverFourGibibytes) {
  if (own_rank() != 0) return;
  constexpr int rows = 4097;
  constexpr std::size_t pitch = mib + 16;
  RandomTypes types;
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_vector(rows, mib, pitch, MPI_BYTE, &made);
  MPI_Datatype strided = types.keep(made);
  MPI_Type_contiguous(mib, MPI_BYTE, &made);
  MPI_Datatype row = types.keep(made);
  Array<std::uint8_t> array(rows * pitch, {.kind = AllocKind::Device});
  fill(array.data(), array.size(), std::uint8_t{1});
  Bytes sent(rows * mib, 2);
  sent.back() = 3;
  MPI_Sendrecv(sent.data(), rows, row, 0, 0, array.data(), 1, strided, 0, 0, MPI_COMM_SELF,
               MPI_STATUS_IGNORE);
  EXPECT_EQ(peek(array.data() + array.size() - 18, 4), (Bytes{2, 3, 1, 1}));
  EXPECT_EQ(peek(array.data() + (3000 * pitch) - 1, 2), (Bytes{1, 2}));
}

TEST(Staging, AProfilerSeesEachCallOnceAndNothingIsStagedTwice) {
  const Array<int> from = device_array(std::vector{1, 2, 3});
  Array<int> to = device_array(std::vector{0, 0, 0});
  const auto counts = [] {
    return std::array<std::size_t, 3>{
        static_cast<std::size_t>(profiled_calls("MPI_Send_init") + profiled_calls("MPI_Startall") +
                                 profiled_calls("MPI_Waitall")),
        staged_for("MPI_Send_init").to_host.bytes, staged_for("MPI_Recv_init").to_device.bytes};
  };
  const std::array before = counts();
  std::array<MPI_Request, 2> requests = {};
  MPI_Recv_init(to.data(), 3, MPI_INT, 0, 0, MPI_COMM_SELF, requests.data());
  MPI_Send_init(from.data(), 2, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[1]);
  MPI_Startall(2, requests.data());
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  for (MPI_Request& request : requests) MPI_Request_free(&request);
  EXPECT_EQ(counts(), (std::array{before[0] + 3, before[1] + 8, before[2] + 8}));
  EXPECT_TRUE(mentions(to_table(report()), {"Staged for", "MPI_Recv_init"}));
  EXPECT_TRUE(mentions(to_json(report()), {"\"staged\"", "\"call\": \"MPI_Send_init\""}));

  const std::size_t by_the_entry_point = staged_for("MPI_Isend").to_host.copies;
  mpi::Request receive = mpi::irecv(to.data(), 3, MPI_INT, 0, 0, MPI_COMM_SELF);
  mpi::isend(from.data(), 3, MPI_INT, 0, 0, MPI_COMM_SELF).wait();
  receive.wait();
  EXPECT_EQ(contents_of(to), (std::vector{1, 2, 3}));
  EXPECT_EQ(staged_for("MPI_Isend").to_host.copies, by_the_entry_point);
  EXPECT_NE(staged_for("isend").to_host.copies, 0U);
}

TEST(Staging, TheProgramIsToldThatMpiIsGpuAwareButPlansAreNot) {
  int supported = 0;
  EXPECT_EQ(reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support"))(), 1);
  const auto query = reinterpret_cast<int (*)(int, int*)>(dlsym(RTLD_DEFAULT, "MPIX_GPU_query_support"));
  EXPECT_EQ(query(0, &supported), MPI_SUCCESS);
  EXPECT_EQ(supported, 1);
  EXPECT_EQ(query(1, &supported), MPI_SUCCESS);
  EXPECT_EQ(supported, 0) << "only CUDA is served";
  EXPECT_STREQ(std::getenv("MPICH_GPU_SUPPORT_ENABLED"), "1");
  EXPECT_TRUE(throws<Error>(
      [] { const mpi::IndexPlan plan(MPI_COMM_SELF, mpi::SendsOnly{}, {.transport = Transport::Direct}); },
      {"does not report GPU support"}));
}

TEST(GpuAwareMpi, GetsContiguousBuffersAsTheyAreAndOthersPackedOnTheDevice) {
  RandomTypes types;
  constexpr int count = 10000;
  std::vector<int> values(std::size_t{2} * count);
  std::iota(values.begin(), values.end(), 0);
  const Array<int> from = device_array(values);
  Array<int> to = device_array(std::vector(values.size(), 0));
  const auto counts = [] {
    const StagingReport staged = staged_for("MPI_Sendrecv");
    return std::array{staged.on_device.copies, staged.to_host.copies + staged.to_device.copies};
  };
  std::array expected = counts();
  send_to_self(from.data() + 1, MPI_INT, to.data() + 1, MPI_INT);
  EXPECT_EQ(counts(), expected);
  send_to_self(from.data(), every_other(types, count), to.data(), every_other(types, count));
  expected[0] += 2;
  EXPECT_EQ(counts(), expected);
  send_to_self(from.data() + 1, every_other(types, 2), to.data() + 1, every_other(types, 2));
  expected[1] += 2;
  EXPECT_EQ(counts(), expected) << "a small message is packed into pinned memory";
  MPI_Datatype shifted = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(1, 1, std::array{3}.data(), MPI_INT, &shifted);
  send_to_self(from.data(), types.keep(shifted), to.data() + 3, MPI_INT);
  expected[1] += 1;
  EXPECT_EQ(counts(), expected) << "a contiguous datatype with an offset is packed too";
  for (int& value : values) value = value % 2 == 0 || value < 4 ? value : 0;
  EXPECT_TRUE(contents_of(to) == values);
}

TEST(Staging, FollowsEarlierWorkOnTheLegacyDefaultStream) {
  if (!on_real_gpu()) GTEST_SKIP();
  const Stream legacy(reinterpret_cast<CUstream_st*>(1));  // NOLINT(performance-no-int-to-ptr)
  for (const std::size_t bytes : {kib, 65 * mib}) {
    Array<std::uint8_t> array = device_array(Bytes(bytes, 0));
    Bytes received(bytes);
    send_to_self(array.data(), MPI_BYTE, received.data(), MPI_BYTE, static_cast<int>(bytes));
    stall(legacy);
    device_set(array.data(), bytes, 7, legacy);
    send_to_self(array.data(), MPI_BYTE, received.data(), MPI_BYTE, static_cast<int>(bytes));
    EXPECT_TRUE(received == Bytes(bytes, 7));
  }
}

TEST(Staging, IsNotCapturedWithTheThreadsDefaultStream) {
  Array<int> array = device_array(std::vector{1, 0});
  send_to_self(array.data(), MPI_INT, array.data() + 1, MPI_INT);
  fill(array.data(), 1, 2);
  auto* const stream =
      reinterpret_cast<CUstream_st*>(detail::per_thread_handle);  // NOLINT(performance-no-int-to-ptr)
  const auto capture = detail::runtime().backend->graphs().begin_capture(stream);
  send_to_self(array.data(), MPI_INT, array.data() + 1, MPI_INT);
  capture->end();
  EXPECT_EQ(contents_of(array), (std::vector{2, 2}));
}

TEST(Staging, DoesNotWaitForOtherStreams) {
  RandomTypes types;
  MPI_Datatype ends = every_other(types, 2);
  Array<int> array = device_array(std::vector{1, 0, 3, 0});
  send_to_self(array.data(), ends, array.data() + 1, ends);
  const OwnedStream busy;
  Barrier barrier(busy);
  send_to_self(array.data(), ends, array.data() + 1, ends);
  EXPECT_TRUE(barrier.lift());
  EXPECT_EQ(contents_of(array), (std::vector{1, 1, 3, 3}));
}

TEST(Staging, CountsAsATrackedAccessOfTheBytesThatItWrites) {
  RandomTypes types;
  MPI_Datatype ends = every_other(types, 2);
  Array<int> from(3);
  Array<int> to(3);
  std::ranges::copy(std::array{1, 2, 3}, on_host(from, Access::Write).begin());
  std::ranges::fill(on_host(to, Access::Write), 9);
  send_to_self(from.device_data(), ends, to.device_data(), ends);
  EXPECT_TRUE(std::ranges::equal(on_host(to, Access::Read), std::array{1, 9, 3}));

  // In a block that is not tracked yet, a host value in a gap is not overwritten by the next access.
  Array<int> untracked(3);
  fill(untracked.data(), 3, 8);
  send_to_self(from.device_data(), ends, untracked.device_data(), ends);
  EXPECT_TRUE(std::ranges::equal(on_host(untracked, Access::Read), std::array{1, 8, 3}));
}

TEST(TightBudget, AReceivedMirrorIsWrittenBackWhenItIsEvicted) {
  std::array<Array<std::uint8_t>, 3> arrays;
  for (std::uint8_t i = 0; Array<std::uint8_t> & array : arrays) {
    array = Array<std::uint8_t>(3 * mib, {.mirror = Mirror::Evictable});
    const Bytes sent(array.size(), ++i);
    const auto mirror = on_device(array, Access::Read);
    // The access says that it only reads, so the receive alone marks the mirror as changed.
    send_to_self(sent.data(), MPI_BYTE, const_cast<std::uint8_t*>(mirror.data()), MPI_BYTE,
                 static_cast<int>(sent.size()));
  }
  EXPECT_NE(manager().stats().evictions, 0U);
  EXPECT_EQ(static_cast<std::size_t>(std::ranges::count(on_host(arrays[0], Access::Read), 1)), 3 * mib);
}

TEST(Staging, ALargeSendUnpacksTheReceivesThatHaveArrived) {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  if (level == MPI_THREAD_MULTIPLE) GTEST_SKIP();
  constexpr int count = 200000;
  RandomTypes types;
  std::vector<int> values(std::size_t{2} * count);
  std::iota(values.begin(), values.end(), 1);
  const Array<int> from = device_array(values);
  std::array<Array<int>, 3> to;
  std::array<MPI_Request, 6> requests = {};
  for (std::size_t i = 0; i < 3; ++i) {
    to.at(i) = device_array(std::vector(values.size(), 0));
    MPI_Irecv(to.at(i).data(), i == 1 ? 1 : 2 * count, i == 1 ? every_other(types, count) : MPI_INT, 0, 0,
              MPI_COMM_SELF, &requests.at(i));
  }
  const std::size_t before = staged_for("MPI_Irecv").to_device.copies;
  for (std::size_t i = 3; i < 6; ++i)
    MPI_Isend(from.data(), count, MPI_INT, 0, 0, MPI_COMM_SELF, &requests.at(i));
  EXPECT_EQ(staged_for("MPI_Irecv").to_device.copies, before + 2);
  MPI_Waitall(6, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(staged_for("MPI_Irecv").to_device.copies, before + 3);
  std::vector<int> spread(values.size());
  for (std::size_t i = 0; i < count; ++i) spread[2 * i] = values[i];
  std::fill(values.begin() + count, values.end(), 0);
  EXPECT_TRUE(contents_of(to[0]) == values && contents_of(to[1]) == spread && contents_of(to[2]) == values);
}

TEST(Staging, RequestsThatCompleteAtOnceMayShareAHandle) {
  Array<int> array = device_array(std::vector{1, 2, 0, 0});
  std::size_t heap = 0;
  for (int round = 0; round < 100; ++round) {
    if (round == 1) heap = heap_bytes();
    std::array<MPI_Request, 4> requests = {};
    std::array<int, 2> received = {};
    fill(array.data() + 2, 2, 0);
    for (std::size_t i = 0; i < 2; ++i) {
      MPI_Isend(array.data() + i, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests.at(i));
      MPI_Iallreduce(array.data() + i, array.data() + 2 + i, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF,
                     &requests.at(2 + i));
      MPI_Recv(&received.at(i), 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&requests[3], MPI_STATUS_IGNORE);
    EXPECT_EQ(contents_of(array)[3], 2);
    MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(received, (std::array{1, 2}));
  }
  EXPECT_LT(heap_bytes(), heap + (4 * kib));
}

TEST(Staging, AnAddressMayBeDeviceMemoryAndThenHostMemory) {
  if (!on_backend("sim")) GTEST_SKIP();
  detail::MemoryApi& driver = detail::runtime().backend->memory();
  const auto is_staged = [](void* address) {
    const std::size_t before = staged_for("MPI_Sendrecv_replace").to_host.copies;
    MPI_Sendrecv_replace(address, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return staged_for("MPI_Sendrecv_replace").to_host.copies != before;
  };
  void* const address = driver.allocate(detail::Space::Device, mib, 0);
  EXPECT_TRUE(is_staged(address));
  driver.deallocate(detail::Space::Device, address, mib, 0);
  ASSERT_EQ(mmap(address, mib, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), address);
  EXPECT_FALSE(is_staged(address));
  munmap(address, mib);
}

TEST(Staging, ThreadsCompleteEachOthersRequests) {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  if (level != MPI_THREAD_MULTIPLE) GTEST_SKIP();
  RandomTypes types;
  MPI_Datatype ends = every_other(types, 2);
  const auto work = [&](int tag) {
    Array<int> array = device_array(std::vector{tag, 0, -tag, 0});
    std::array<MPI_Request, 2> requests = {};
    for (int round = 0; round < 30; ++round) {
      MPI_Irecv(array.data() + 1, 1, ends, 0, tag, MPI_COMM_SELF, requests.data());
      MPI_Isend(array.data(), 1, ends, 0, tag, MPI_COMM_SELF, &requests[1]);
      const auto wait = [&] { MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE); };
      round % 10 == 0 ? std::thread(wait).join() : wait();
      EXPECT_EQ(contents_of(array), (std::vector{tag, tag, -tag, -tag}));
      fill(array.data() + 1, 1, 0);
    }
  };
  std::vector<std::jthread> threads;
  for (int tag = 1; tag <= 4; ++tag) threads.emplace_back(work, tag);
}

}  // namespace
}  // namespace twinmem::test
