#include <array>
#include <vector>

#include <twinmem/mpi.hpp>

#include "expect.h"

namespace {

namespace mpi = twinmem::mpi;

struct Ring {
  MPI_Comm comm = MPI_COMM_NULL;
  int rank = 0, left = 0, right = 0;
};

void messages(const Ring& ring, twinmem::Stream stream) {
  twinmem::Array<int> values(2);
  values[0] = ring.rank;
  values.to_device(stream);
  mpi::Request in = mpi::irecv(values.device_data() + 1, 1, MPI_INT, ring.left, 3, ring.comm, stream);
  mpi::Request out;
  out = mpi::isend(values.device_data(), 1, MPI_INT, ring.right, 3, ring.comm, stream);
  EXPECT(in.wait().MPI_TAG == 3 && in.test().has_value());
  values.to_host();
  EXPECT(values[1] == ring.left);
}

void grids(const Ring& ring, twinmem::Stream stream) {
  const mpi::Grid grid = {{4, 1, 1}, {1, 0, 0}, true};
  mpi::HaloPlan plan(ring.comm, grid);
  mpi::HaloPlan own(MPI_COMM_WORLD, grid, {mpi::Neighbours{ring.left, ring.right}},
                    {twinmem::Transport::Staged, std::chrono::minutes(1)});
  std::vector<int> u(14, ring.rank);
  const std::vector<mpi::Field> fields = {
      mpi::field(u.data()).centred(mpi::Centring::FaceX).components(2, mpi::ComponentAxis::Last)};
  mpi::Exchange exchange = plan.begin(fields, {1, stream, mpi::Operation::Forward});
  exchange.progress();
  exchange.end();
  EXPECT(u[7] == ring.left && u[13] == ring.right);
  own.exchange({mpi::field(u.data()).pitch(64)});
  own.begin({mpi::field(u.data()).strides({2, 1, 1})}, {.operation = mpi::Operation::ReverseMax}).end();
  twinmem::Array<int> mirrored(6);
  twinmem::fill(mirrored.device_data(), 6, ring.rank);
  plan.exchange({mpi::field(mirrored, twinmem::Side::Device)});
  mirrored.to_host();
  EXPECT(mirrored[0] == ring.left);
  plan.self_test();
  EXPECT(plan.interior().count[0] == 2 && plan.shell(1).size() == 2 && !own.explain().empty());
}

void meshes(const Ring& ring) {
  const std::array<mpi::Index, 1> first = {0};
  const std::array<mpi::Index, 1> second = {1};
  const std::array<mpi::GlobalId, 2> ids = {ring.rank, ring.left};
  mpi::IndexPlan plan(ring.comm,
                      mpi::SendsAndReceives{2, {mpi::IndexList{ring.right, first}}, {{ring.left, second}}});
  plan.self_test(ids);
  plan.rebuild(mpi::SendsOnly{1, {{ring.right, first}}});
  EXPECT(plan.size() == 2 && plan.sends().at(0).rank == ring.right && plan.receives().at(0).indices[0] == 1);
  plan.rebuild(mpi::GhostIds{ids, 1});
  std::array<double, 2> values = {1, 2};
  plan.exchange({mpi::field(values.data())}, {.operation = mpi::Operation::ReverseSum});
  plan.exchange({mpi::field(values.data())}, {.operation = mpi::Operation::ReverseMin});
  EXPECT(values[0] == 2);
  mpi::IndexPlan(ring.comm, mpi::SharedIds{ids})
      .exchange({mpi::field(values.data())}, {.operation = mpi::Operation::SharedSum});
  EXPECT(values[0] == 4 && values[1] == 4);
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  Ring ring;
  int ranks = 0;
  const int periodic = 1;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &periodic, 0, &ring.comm);
  MPI_Comm_rank(ring.comm, &ring.rank);
  MPI_Cart_shift(ring.comm, 0, 1, &ring.left, &ring.right);
  EXPECT(mpi::select_device(ring.comm) == twinmem::current_device());
  twinmem::start_report();
  const twinmem::OwnedStream stream;
  messages(ring, stream);
  grids(ring, stream);
  meshes(ring);

  const twinmem::RanksReport all = mpi::report(ring.comm);
  const twinmem::BlockSpread& row = all.blocks.at(0);
  const twinmem::Spread& peak = row.peak_bytes;
  EXPECT(all.ranks == ranks && peak.min > 0 && peak.mean > 0 && peak.max <= all.totals.peak_bytes.max);
  EXPECT(row.live_bytes.max == 0 && row.bytes_to_host.max >= row.copies_to_host.max &&
         all.reserved_bytes.max > 0);
  EXPECT(row.bytes_to_device.max >= row.copies_to_device.max && !to_table(all).empty() &&
         !to_json(all).empty());
  return MPI_Finalize();
} catch (const std::exception& error) {
  puts(error.what());
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
