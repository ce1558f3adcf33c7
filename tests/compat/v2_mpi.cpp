// This program runs on two ranks. It uses what release 2.0 added to the C++ interface, with and without MPI.
#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <string>
#include <vector>

#include <twinmem/mpi.hpp>
#include <twinmem/twinmem.hpp>

#include "expect.h"

namespace {

namespace mpi = twinmem::mpi;

// Each rank owns 2 x 3 of the 4 x 3 cells, in an array of 4 x 5 elements with its ghosts.
constexpr mpi::Domain domain = {
    .axes = 2, .cells = {4, 3, 1}, .ghost = {1, 1, 0}, .periodic = {true, true, false}};
constexpr std::size_t mebibyte = 1U << 20U;

int my_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

mpi::Patch my_patch() {
  EXPECT((mpi::arrange_ranks(2, domain, {0, 1, 0}) == std::array{2, 1, 1}));
  const mpi::Patch mine = mpi::decompose(MPI_COMM_WORLD, domain, {2, 0, 0});
  EXPECT((mine == mpi::Patch{.first = {2 * my_rank(), 0, 0}, .cells = {2, 3, 1}}));
  return mine;
}

/// Returns this rank's array, in which cell (x, y) of the domain holds x + 4 y, and each ghost holds -1.
std::vector<double> numbered_cells() {
  std::vector<double> u(20, -1);
  for (std::size_t y = 0; y < 3; ++y) {
    for (std::size_t x = 0; x < 2; ++x) u[5 + x + 4 * y] = static_cast<double>(x + 4 * y) + 2 * my_rank();
  }
  return u;
}

/// Exchanges along x only. One field has y as its fastest axis, and the other lacks the y axis.
void layouts(mpi::PatchPlan& plan) {
  const double mine = my_rank();
  const double other = 1 - mine;
  std::vector<double> y_fastest(20, mine);
  std::vector<double> surface(8, mine);
  y_fastest[5] = -1;
  plan.exchange(
      {mpi::field(y_fastest.data()).order({1, 0, 2}), mpi::field(surface.data()).dimensions("cx", {2})},
      {.axes = {true, false, false}});
  EXPECT(y_fastest[1] == other && y_fastest[5] == -1);
  EXPECT(surface[1] == other && surface[2] == mine && surface[6] == other);
}

/// The cells hold 0 to 11, so their sum is 66 and the sum of their squares is 506.
void reductions(mpi::PatchPlan& plan) {
  const std::vector<double> u = numbered_cells();
  const mpi::Field field = mpi::field(u.data());
  mpi::FieldIndex least;
  mpi::FieldIndex greatest;
  const std::vector<double> results = plan.reduce(
      {mpi::Reduction::sum(field), mpi::Reduction::dot(field, field), mpi::Reduction::min(field, &least)});
  EXPECT((results == std::vector<double>{66, 506, 0} && least == mpi::FieldIndex{}));

  double result = 0;
  const std::array maximum = {mpi::Reduction::max(mpi::patch_field(std::vector{u.data()}), &greatest)};
  mpi::BoundExchange bound = plan.bind_reduce(maximum, &result);
  bound.enqueue({});
  EXPECT(result == 11 && greatest.index[0] == 3 && greatest.index[1] == 2 && greatest.component == 0);

  std::complex<double> total(1, my_rank());
  mpi::bind_allreduce(MPI_COMM_WORLD, &total, 1, mpi::Reduce::Sum).enqueue({});
  EXPECT(total == std::complex<double>(2, 1));
}

void expect_staged(const mpi::Routes& routes) {
  const auto peer = std::ranges::find(routes.peers, 1 - my_rank(), &mpi::PeerRoutes::rank);
  EXPECT(peer != routes.peers.end());
  const mpi::Route route = peer->bound.value_or(peer->plain);
  EXPECT(route.kind == mpi::Route::Kind::Staged && mpi::name_of(route.kind) == "staged");
  EXPECT(!route.reason.empty() && route.min_bytes == 0);
}

/// Gathers the whole domain on both ranks, first with x fastest and then with y fastest.
void redistribution() {
  const mpi::Layout shares = {.patches = {my_patch()}, .ghost = domain.ghost};
  const mpi::Layout whole = {.patches = {{.cells = domain.cells}}};
  mpi::Redistribution gather(MPI_COMM_WORLD, domain, shares, whole,
                             {.transport = twinmem::Transport::Staged});
  const std::vector<double> u = numbered_cells();
  std::vector<double> all(12);
  const mpi::FieldCopy copy = {.from = mpi::field(u.data()), .to = mpi::field(all.data())};
  gather.copy({copy});
  EXPECT(all[1] == 1 && all[11] == 11);

  gather.bind({{copy.from, copy.to.order({1, 0, 2})}}).enqueue({});
  EXPECT(all[1] == 4 && all[3] == 1);
  const mpi::Routes routes = gather.routes();
  expect_staged(routes);
  EXPECT(routes.why_bound_exchanges_block.empty() || gather.explain().find("block") != std::string::npos);
}

void migration_routes() {
  mpi::Migration migration(MPI_COMM_WORLD, {.transport = twinmem::Transport::Staged});
  const int destination = 1 - my_rank();
  EXPECT(migration.prepare(&destination, 1) == 1);
  expect_staged(migration.routes());
}

void device_datatype() {
  MPI_Datatype every_other = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  twinmem::Array<int> u(4);
  std::ranges::fill(u, my_rank());
  u.to_device();
  const int peer = 1 - my_rank();
  mpi::Request receive = mpi::irecv(u.device_data() + 1, 1, every_other, peer, 0, MPI_COMM_WORLD);
  mpi::isend(u.device_data(), 1, every_other, peer, 0, MPI_COMM_WORLD).wait();
  receive.wait();
  u.to_host();
  EXPECT(u[1] == peer && u[2] == my_rank() && u[3] == peer);
  MPI_Type_free(&every_other);
}

void fill_and_wait(twinmem::Array<char>& u, const twinmem::StreamBase& stream) {
  twinmem::fill(u.device_data(), u.size(), 'd', stream);
  stream.wait();
}

/// Allocates, copies, waits and runs out of memory, so that the report has something to say.
void work_to_report() {
  twinmem::Array<char> u(mebibyte, {.label = "u"});
  twinmem::let_sides_differ(u);
  twinmem::let_sides_differ(u.device_data());
  std::ranges::fill(u, 'h');
  u.to_device();
  fill_and_wait(u, twinmem::OwnedStream());
  // On cpu the two sides are one array, and budgets do not apply.
  if (u.data() == u.device_data()) return;
  EXPECT(u[0] == 'h');
  try {
    const twinmem::Array<char> huge(1024 * mebibyte, {.kind = twinmem::AllocKind::Device, .label = "huge"});
    EXPECT(huge.empty());
  } catch (const twinmem::OutOfMemory& error) {
    const twinmem::OutOfMemoryReport failed =
        twinmem::report().out_of_memory.value_or(twinmem::OutOfMemoryReport{});
    EXPECT(failed.failures == 1 && failed.request.label == "huge" && failed.message == error.what());
    EXPECT(failed.seconds > 0 && failed.type == twinmem::MemoryType::Device && !failed.holders.empty());
  }
}

void expect_memory_and_copies(const twinmem::Report& report) {
  const auto block = std::ranges::find(report.blocks, "u", &twinmem::BlockReport::label);
  EXPECT(block != report.blocks.end() && block->allocations == 1 && block->callers.empty());

  const auto memory =
      std::ranges::find(report.memory, twinmem::MemoryType::Pinned, &twinmem::MemoryReport::type);
  EXPECT(memory != report.memory.end() && memory->live_bytes < memory->peak_bytes);
  EXPECT(memory->peak_seconds <= report.seconds && memory->interval_seconds > 0);
  const twinmem::MemoryHolder& holder = memory->at_peak.at(0);
  EXPECT(holder.label == "u" && holder.bytes == mebibyte && holder.site == block->site &&
         holder.callers.empty());
  const twinmem::MemorySeries& series = memory->series.at(0);
  EXPECT(std::ranges::max(series.bytes) == series.holder.bytes);

  const auto copy = std::ranges::find(report.transfers, "u", &twinmem::TransferReport::label);
  EXPECT(copy != report.transfers.end() && copy->direction == twinmem::CopyDirection::ToDevice);
  EXPECT(copy->form == twinmem::CopyForm::Plain && !copy->pageable && copy->site.line > block->site.line);
  EXPECT(copy->all.bytes == mebibyte && copy->timed.copies <= 1 &&
         copy->timed_seconds + copy->call_seconds > 0);
}

void expect_waits_and_findings(const twinmem::Report& report) {
  for (const twinmem::WaitReport& wait : report.waits)
    EXPECT(wait.waits > 0 && wait.overlap_seconds <= wait.seconds);
  for (const twinmem::Finding& finding : report.suggestions) {
    EXPECT(finding.saved_seconds >= 0 && finding.seconds >= 0 && !finding.evidence.empty() &&
           !finding.advice.empty());
  }
  for (const twinmem::Finding& finding : report.findings) {
    EXPECT(finding.waste != twinmem::Waste::RepeatedAllocations && finding.waste != twinmem::Waste::Waits);
  }
  if (const auto& link = report.link) {
    EXPECT(link->bytes > 0 && link->latency_seconds > 0);
    EXPECT(link->to_device_bytes_per_second > 0 && link->to_host_bytes_per_second > 0);
  }
}

void expect_messages(const twinmem::Report& report) {
  const auto halo = std::ranges::find(report.messages, "PatchPlan", &twinmem::MessageReport::operation);
  EXPECT(halo != report.messages.end() && halo->calls == 1 && halo->call_seconds > 0);
  EXPECT(halo->collective_wait_seconds <= halo->wait_seconds && !halo->site.file.empty());
  const twinmem::PeerReport& peer = halo->peers.at(0);
  EXPECT(peer.rank == 1 - my_rank() && peer.bytes_sent == halo->bytes_sent && !peer.transport.empty());
  EXPECT(peer.wait_seconds >= 0 && peer.measure == twinmem::WaitMeasure::Timed);
  for (const twinmem::StagingReport& staged : report.staged) {
    EXPECT(!staged.call.empty() &&
           staged.to_host.copies + staged.to_device.copies + staged.on_device.copies > 0);
  }
  // Nothing is intercepted, since the program does not run under twinmem-run.
  EXPECT(std::ranges::count(report.intercepted, "device allocations", &twinmem::InterceptionReport::kind) ==
         0);
}

}  // namespace

int main() {
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  twinmem::initialize({.device_budget = 512 * mebibyte, .profile = "", .sides_may_differ = "scratch*"});
  EXPECT(twinmem::config().sides_may_differ == "scratch*");
  twinmem::start_report();
  work_to_report();
  if (twinmem::config().backend != twinmem::BackendKind::Cpu) expect_memory_and_copies(twinmem::report());
  {
    mpi::PatchPlan plan(MPI_COMM_WORLD, domain, std::array{my_patch()},
                        {.transport = twinmem::Transport::Staged});
    layouts(plan);
    expect_staged(plan.routes());
    reductions(plan);
  }
  redistribution();
  migration_routes();
  device_datatype();
  const twinmem::Report report = twinmem::report();
  expect_waits_and_findings(report);
  expect_messages(report);
  MPI_Finalize();
}
