#include "mpi/world.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <thread>
#include <utility>

namespace twinmem::test {
namespace {

std::vector<Wiretap::Message>* tapped = nullptr;
std::atomic<bool> damaging = false;
std::atomic<bool> lengthening = false;
std::atomic<bool> separate_nodes = false;
std::atomic<std::chrono::milliseconds> send_delay;
std::array<MPI_Comm, 4096> duplicates;  // not on the heap, whose allocations tests make fail
std::size_t duplicate_count = 0;
thread_local int collectives = 0;
thread_local std::optional<std::chrono::steady_clock::time_point> end_of_slow_receive;
thread_local MPI_Request slow_receive = MPI_REQUEST_NULL;

void note(bool is_send, const void* buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm) {
  if (tapped == nullptr) return;
  MPI_Count size = 0;
  MPI_Type_size_x(type, &size);
  tapped->push_back(
      {is_send, classify(buffer), static_cast<std::size_t>(size * count), peer, tag, comm, current_device()});
}

int wanted_thread_level() {
  const std::map<std::string_view, int> levels = {{"single", MPI_THREAD_SINGLE},
                                                  {"funneled", MPI_THREAD_FUNNELED},
                                                  {"serialized", MPI_THREAD_SERIALIZED}};
  const char* const name = std::getenv("TEST_THREAD_LEVEL");
  return name == nullptr ? MPI_THREAD_MULTIPLE : levels.at(name);
}

/// Prints failures with their rank, and nothing else.
class FailurePrinter final : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.failed()) std::cerr << "rank " << world_rank() << ": " << result;
  }
};

}  // namespace

int world_rank() {
  static const int rank = [] {
    int value = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &value);
    return value;
  }();
  return rank;
}

int world_size() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

std::vector<Transport> transports() {
  if (std::getenv("TEST_NCCL") != nullptr) return {Transport::Nccl};
  if (!discrete()) return {Transport::Auto, Transport::Staged};
  std::vector<Transport> all = {Transport::Auto, Transport::Staged, Transport::Ipc};
  try {
    const mpi::IndexPlan trial(MPI_COMM_SELF, mpi::SendsOnly{}, {.transport = Transport::Direct});
    all.push_back(Transport::Direct);
  } catch (const Error& error) {
    EXPECT_TRUE(mentions(error.what(), {"TWINMEM_GPU_AWARE_MPI"}));
  }
  return all;
}

bool binding_blocks(const mpi::Plan& plan) { return !plan.routes().why_bound_exchanges_block.empty(); }

bool uses(const mpi::Plan& plan, mpi::Route::Kind transport) {
  return std::ranges::any_of(plan.routes().peers,
                             [&](const auto& peer) { return peer.plain.kind == transport; });
}

std::optional<mpi::Route> bound_route(const mpi::Plan& plan, mpi::Route::Kind transport) {
  for (const mpi::PeerRoutes& peer : plan.routes().peers) {
    if (peer.bound && peer.bound->kind == transport) return peer.bound;
  }
  return std::nullopt;
}

Cartesian::Cartesian(const std::vector<int>& sizes, const std::vector<int>& periodic) {
  MPI_Cart_create(MPI_COMM_WORLD, static_cast<int>(sizes.size()), sizes.data(), periodic.data(), 0, &comm_);
}

Cartesian::~Cartesian() {
  if (comm_ != MPI_COMM_NULL) MPI_Comm_free(&comm_);
}

std::array<int, 3> Cartesian::coordinates() const {
  int axes = 0;
  std::array<int, 3> coordinates = {};
  MPI_Cartdim_get(comm_, &axes);
  MPI_Cart_coords(comm_, world_rank(), axes, coordinates.data());
  return coordinates;
}

int count_collectives(const std::function<void()>& work) {
  const int before = collectives;
  work();
  return collectives - before;
}

int live_communicators() { return static_cast<int>(duplicate_count); }

void free_unused_communicators() {
  // In the first rounds, a plan that has failed takes in its peers' last messages.
  for (int round = 0; round < 3; ++round) {
    MPI_Barrier(MPI_COMM_WORLD);
    const mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::SendsOnly{}, {.transport = Transport::Staged});
  }
}

void lengthen_next_send() { lengthening = true; }

void damage_next_send() { damaging = true; }

void slow_next_receive(std::chrono::milliseconds duration) {
  end_of_slow_receive = std::chrono::steady_clock::now() + duration;
}

SeparateNodes::SeparateNodes() { separate_nodes = true; }

SeparateNodes::~SeparateNodes() { separate_nodes = false; }

SlowSends::SlowSends(std::chrono::milliseconds delay) { send_delay = delay; }

SlowSends::~SlowSends() { send_delay = std::chrono::milliseconds(0); }

Wiretap::Wiretap() { tapped = &messages_; }

Wiretap::~Wiretap() { tapped = nullptr; }

std::size_t Wiretap::sends() const {
  return static_cast<std::size_t>(std::ranges::count(messages_, true, &Message::is_send));
}

bool Wiretap::saw_device_memory() const {
  return std::ranges::any_of(messages_, [](const Message& message) {
    return message.memory == MemoryType::Device || message.memory == MemoryType::Unified;
  });
}

}  // namespace twinmem::test

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int MPI_Isend(const void* buffer, int count, MPI_Datatype type,
                                                        int to, int tag, MPI_Comm comm,
                                                        MPI_Request* request) {
  twinmem::test::note(true, buffer, count, type, to, tag, comm);
  if (twinmem::test::damaging.exchange(false))
    *static_cast<std::byte*>(const_cast<void*>(buffer)) ^= std::byte{1};
  if (twinmem::test::lengthening.exchange(false)) ++count;
  if (count >= 4096) std::this_thread::sleep_for(twinmem::test::send_delay.load());
  return PMPI_Isend(buffer, count, type, to, tag, comm, request);
}

extern "C" [[gnu::visibility("default")]] int MPI_Irecv(void* buffer, int count, MPI_Datatype type, int from,
                                                        int tag, MPI_Comm comm, MPI_Request* request) {
  twinmem::test::note(false, buffer, count, type, from, tag, comm);
  const int result = PMPI_Irecv(buffer, count, type, from, tag, comm, request);
  if (twinmem::test::end_of_slow_receive && twinmem::test::slow_receive == MPI_REQUEST_NULL)
    twinmem::test::slow_receive = *request;
  return result;
}

extern "C" [[gnu::visibility("default")]] int MPI_Test(MPI_Request* request, int* done, MPI_Status* status) {
  using twinmem::test::end_of_slow_receive;
  if (end_of_slow_receive && *request == twinmem::test::slow_receive) {
    *done = 0;
    if (std::chrono::steady_clock::now() < *end_of_slow_receive) return MPI_SUCCESS;
    end_of_slow_receive.reset();
    twinmem::test::slow_receive = MPI_REQUEST_NULL;
  }
  return PMPI_Test(request, done, status);
}

extern "C" [[gnu::visibility("default")]] int MPI_Get_processor_name(char* name, int* length) {
  if (!twinmem::test::separate_nodes) return PMPI_Get_processor_name(name, length);
  const std::string own = "node" + std::to_string(twinmem::test::world_rank());
  *length = static_cast<int>(own.size());
  std::copy_n(own.c_str(), own.size() + 1, name);
  return MPI_SUCCESS;
}

extern "C" [[gnu::visibility("default")]] int MPI_Comm_split(MPI_Comm comm, int colour, int key,
                                                             MPI_Comm* part) {
  ++twinmem::test::collectives;
  return PMPI_Comm_split(comm, twinmem::test::separate_nodes ? twinmem::test::world_rank() : colour, key,
                         part);
}

extern "C" [[gnu::visibility("default")]] int MPI_Comm_dup(MPI_Comm comm, MPI_Comm* duplicate) {
  ++twinmem::test::collectives;
  const int result = PMPI_Comm_dup(comm, duplicate);
  twinmem::test::duplicates.at(twinmem::test::duplicate_count++) = *duplicate;
  return result;
}

extern "C" [[gnu::visibility("default")]] int MPI_Comm_free(MPI_Comm* comm) {
  using twinmem::test::duplicate_count;
  duplicate_count -=
      std::ranges::remove(std::span(twinmem::test::duplicates).first(duplicate_count), *comm).size();
  return PMPI_Comm_free(comm);
}

extern "C" [[gnu::visibility("default")]] int MPI_Comm_get_attr(MPI_Comm comm, int key, void* value,
                                                                int* found) {
  const int result = PMPI_Comm_get_attr(comm, key, value, found);
  static int few_tags = 42;
  if (key == MPI_TAG_UB && std::getenv("TEST_FEW_TAGS") != nullptr) *static_cast<int**>(value) = &few_tags;
  return result;
}

// NOLINTBEGIN(*-macro-usage)
#define COUNTED(name, parameters, arguments)                            \
  extern "C" [[gnu::visibility("default")]] int MPI_##name parameters { \
    ++twinmem::test::collectives;                                       \
    return PMPI_##name arguments;                                       \
  }
// NOLINTEND(*-macro-usage)
COUNTED(Barrier, (MPI_Comm comm), (comm))
COUNTED(Ibarrier, (MPI_Comm comm, MPI_Request* request), (comm, request))
COUNTED(Bcast, (void* data, int count, MPI_Datatype type, int root, MPI_Comm comm),
        (data, count, type, root, comm))
COUNTED(Allreduce, (const void* from, void* to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm),
        (from, to, count, type, op, comm))
COUNTED(Iallreduce,
        (const void* from, void* to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
         MPI_Request* request),
        (from, to, count, type, op, comm, request))
COUNTED(Allgather,
        (const void* from, int sent, MPI_Datatype from_type, void* to, int count, MPI_Datatype type,
         MPI_Comm comm),
        (from, sent, from_type, to, count, type, comm))
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

int main(int argc, char** argv) {
  namespace test = twinmem::test;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, test::wanted_thread_level(), &provided);
  testing::InitGoogleTest(&argc, argv);
  if (test::world_rank() != 0) {
    testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
    delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new test::FailurePrinter);
  }
  int status = 1;
  if (test::backend_available()) {
    twinmem::mpi::select_device(MPI_COMM_WORLD);
    status = RUN_ALL_TESTS();
  }
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized == 0) MPI_Finalize();
  return status;
}
