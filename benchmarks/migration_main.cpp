// These benchmarks time a particle migration on one rank or two. On one rank the particles that leave are
// dropped, so neither contender packs or sends them. On two ranks they go to the other rank.
#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <stdexcept>

#include <twinmem/mpi.hpp>

#include "mesh_work.hpp"
#include "on_ranks.hpp"

namespace bench {
namespace {

namespace mpi = twinmem::mpi;
using benchmark::State;

class Particles {
 public:
  /// `peer` is the other rank, or -1 if there is none. One particle in a hundred leaves in each step.
  Particles(std::size_t count, int rank, int peer)
      : count_(count),
        leaving_(count / 100),
        peer_(peer),
        order_(count, on_device),
        staging_(raw_pinned(2 * leaving_ * particle_arrays * sizeof(double))) {
    std::vector<int> leaves(count);
    std::fill_n(leaves.begin(), leaving_, 1);
    std::ranges::shuffle(leaves, std::mt19937(1));
    std::vector<int> ranks(count);
    std::ranges::transform(leaves, ranks.begin(),
                           [&](int does_leave) { return does_leave != 0 ? peer : rank; });
    leaves_ = uploaded(leaves);
    ranks_ = uploaded(ranks);
    for (double*& array : from_.array)
      fields_.push_back(mpi::field(array = arrays_.emplace_back(count, on_device).data()));
    for (double*& array : to_.array) array = arrays_.emplace_back(count, on_device).data();
  }

  void migrate(mpi::Migration& migration) {
    const std::size_t after = migration.prepare(ranks_.data(), count_, stream_);
    migration.move(fields_, stream_);
    finish(after);
  }

  /// Partitions with Thrust, and exchanges the leavers with the peer through pinned memory.
  void migrate_by_hand(bool pooled) {
    const std::optional<twinmem::Stream> pooled_on =
        pooled ? std::optional<twinmem::Stream>(stream_) : std::nullopt;
    const std::size_t staying =
        partition_and_gather(leaves_.data(), count_, order_.data(), from_, to_, pooled_on);
    finish(staying + (peer_ < 0 ? 0 : exchange_leavers(staying)));
  }

 private:
  static constexpr twinmem::AllocOptions on_device = {.kind = twinmem::AllocKind::Device};

  static twinmem::Array<int> uploaded(const std::vector<int>& values) {
    twinmem::Array<int> array(values.size(), on_device);
    twinmem::copy(array.data(), values.data(), values.size());
    return array;
  }

  /// Returns the number of particles that have arrived.
  std::size_t exchange_leavers(std::size_t staying) const {
    const std::size_t sent = count_ - staying;
    auto* const out = reinterpret_cast<double*>(staging_.get());
    double* const in = out + (leaving_ * particle_arrays);
    for (std::size_t i = 0; i < particle_arrays; ++i) {
      check(cudaMemcpyAsync(out + (i * sent), to_.array[i] + staying, sent * sizeof(double),
                            cudaMemcpyDeviceToHost, stream_.native()));
    }
    check(cudaStreamSynchronize(stream_.native()));
    MPI_Status status;
    MPI_Sendrecv(out, static_cast<int>(sent * particle_arrays), MPI_DOUBLE, peer_, 0, in,
                 static_cast<int>(leaving_ * particle_arrays), MPI_DOUBLE, peer_, 0, MPI_COMM_WORLD, &status);
    int values = 0;
    MPI_Get_count(&status, MPI_DOUBLE, &values);
    const auto arrived = static_cast<std::size_t>(values / particle_arrays);
    for (std::size_t i = 0; i < particle_arrays; ++i) {
      check(cudaMemcpyAsync(to_.array[i] + staying, in + (i * arrived), arrived * sizeof(double),
                            cudaMemcpyHostToDevice, stream_.native()));
    }
    return arrived;
  }

  void finish(std::size_t after) const {
    if (after != (peer_ < 0 ? count_ - leaving_ : count_))
      throw std::runtime_error("the count of particles is wrong");
    stream_.wait();
  }

  std::size_t count_;
  std::size_t leaving_;
  int peer_;
  twinmem::OwnedStream stream_;
  twinmem::Array<int> ranks_;
  twinmem::Array<int> leaves_;
  twinmem::Array<int> order_;
  std::vector<twinmem::Array<double>> arrays_;
  std::vector<mpi::Field> fields_;
  ParticleArrays from_ = {};
  ParticleArrays to_ = {};
  RawMemory staging_;
};

void add_migration(std::size_t count, std::string_view in_words, int rank, int ranks) {
  const auto particles = std::make_shared<Particles>(count, rank, ranks == 1 ? -1 : 1 - rank);
  const auto ours = [=](State& state) {
    mpi::Migration migration(MPI_COMM_WORLD);
    for (int step = 0; step < 2; ++step)
      particles->migrate(migration);  // The first steps allocate the buffers.
    repeat(state, [&] { particles->migrate(migration); });
  };
  const auto by_hand = [=](bool pooled) {
    return [=](State& state) { repeat(state, [&] { particles->migrate_by_hand(pooled); }); };
  };
  std::vector<Contender> contenders = {{"twinmem", ours}};
  if (ranks == 1) {
    contenders.push_back({"Thrust partition and gather", by_hand(false), "3.5"});
    contenders.push_back({"the same with `thrust_policy`", by_hand(true)});
  } else {
    contenders.push_back({"Thrust with `thrust_policy`, and pinned buffers", by_hand(true)});
  }
  add({fmt::format("Migration of 7 arrays, 1% of {} leaving{}", in_words, ranks == 1 ? "" : ", 2 ranks"), 20,
       contenders, 1, 9});
}

}  // namespace
}  // namespace bench

// NOLINTNEXTLINE(bugprone-exception-escape): bench::run catches what add_contests throws
int main(int argc, char** argv) {
  return bench::run_on_ranks(argc, argv, [](int rank, int ranks) {
    if (ranks > 2) throw std::runtime_error("the migration benchmarks run on 1 or 2 ranks");
    twinmem::mpi::select_device(MPI_COMM_WORLD);
    bench::add_migration(100000, "100,000", rank, ranks);
    bench::add_migration(10000000, "10 million", rank, ranks);
  });
}
