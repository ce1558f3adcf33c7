// On one rank, every halo goes to that rank through MPI. On two, the plan picks its transport.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <stdexcept>

#include <twinmem/mpi.hpp>

#include "by_hand.hpp"
#include "gpu_aware.hpp"

namespace bench {
namespace {

namespace mpi = twinmem::mpi;
using benchmark::State;
using Style = HandWrittenHalo::Style;

/// One plan and its fields, shared by all contenders at a size.
class Cube {
 public:
  Cube(MPI_Comm comm, int cells, twinmem::Transport transport)
      : plan_(comm, {{cells, cells, cells}, {halo_depth, halo_depth, halo_depth}}, {.transport = transport}) {
    const auto side = static_cast<std::size_t>(cells) + (std::size_t{2} * halo_depth);
    for (double*& field : pointers_.field) {
      field =
          arrays_.emplace_back(side * side * side, twinmem::AllocOptions{.kind = twinmem::AllocKind::Device})
              .data();
      fields_.push_back(mpi::field(field));
    }
  }

  void exchange(HandWrittenHalo* by_hand) {
    if (by_hand != nullptr) {
      by_hand->exchange(pointers_, stream_.native());
    } else {
      plan_.exchange(fields_, {.stream = stream_});
    }
    check(cudaStreamSynchronize(stream_.native()));
  }

  /// A baseline that did less would not be a fair one.
  void require_same_result(HandWrittenHalo& by_hand, int rank) {
    std::array<std::vector<double>, 2> results;
    twinmem::Array<double>& last = arrays_.back();
    for (std::size_t i = 0; i < 2; ++i) {
      results.at(i).resize(last.size());
      std::iota(results.at(i).begin(), results.at(i).end(), rank * 0.5);
      twinmem::copy(last.data(), results.at(i).data(), last.size());
      exchange(i == 0 ? nullptr : &by_hand);
      twinmem::copy(results.at(i).data(), last.data(), last.size());
    }
    if (results[0] != results[1]) throw std::runtime_error("a baseline's ghosts differ from twinmem's");
  }

 private:
  mpi::HaloPlan plan_;
  std::vector<twinmem::Array<double>> arrays_;
  std::vector<mpi::Field> fields_;
  FieldPointers pointers_ = {};
  twinmem::OwnedStream stream_;
};

void add_cube(MPI_Comm comm, int rank, int ranks, int cells) {
  const auto cube =
      std::make_shared<Cube>(comm, cells, ranks == 1 ? twinmem::Transport::Staged : twinmem::Transport::Auto);
  const auto timed = [=](const std::shared_ptr<HandWrittenHalo>& by_hand) {
    return [=](State& state) {
      for (int i = 0; i < 2; ++i) cube->exchange(by_hand.get());
      repeat(state, [&] { cube->exchange(by_hand.get()); });
    };
  };
  Contest contest = {
      fmt::format("Halo, {}³, {}", cells, ranks == 1 ? "`staged` to itself" : "`auto`, 2 ranks"),
      cells == 32 && ranks == 1 ? 500 : 30,
      {{"twinmem", timed(nullptr)}},
      1,
      9};
  const auto against = [&](std::string name, Style style, std::string target) {
    const auto by_hand = std::make_shared<HandWrittenHalo>(comm, cells, style);
    cube->require_same_result(*by_hand, rank);
    contest.contenders.push_back({std::move(name), timed(by_hand), std::move(target)});
  };
  if (ranks == 1) {
    against("fused pack, pinned buffers", Style::Fused, cells == 256 ? "1.2" : "1");
    if (cells == 32) against("a pack and copy for each field and neighbour", Style::PerFace, "");
  } else if (mpi_is_gpu_aware()) {
    against("fused pack, GPU-aware MPI", Style::GpuAware, "1");
  } else {
    against("fused pack, pinned buffers", Style::Fused, cells == 256 ? "4" : "");
  }
  add(contest);
}

void add_indexed() {
  constexpr std::size_t owned = 1000000;
  constexpr std::size_t ghosts = 100000;
  std::vector<int> sends(owned);
  std::iota(sends.begin(), sends.end(), 0);
  std::ranges::shuffle(sends, std::mt19937(1));
  sends.resize(ghosts);
  std::vector<int> receives(ghosts);
  std::iota(receives.begin(), receives.end(), owned);
  const auto on_field = [](State& state, const auto& exchange) {
    twinmem::Array<double> field(owned + ghosts, {.kind = twinmem::AllocKind::Device});
    const twinmem::OwnedStream stream;
    repeat(state, [&] {
      exchange(field.data(), stream);
      check(cudaStreamSynchronize(stream.native()));
    });
  };
  const auto ours = [=](State& state) {
    mpi::IndexPlan plan(MPI_COMM_SELF, mpi::SendsOnly{owned, {{0, sends}}},
                        {.transport = twinmem::Transport::Staged});
    on_field(state, [&](double* field, const twinmem::OwnedStream& stream) {
      plan.exchange({mpi::field(field)}, {.stream = stream});
    });
  };
  const auto theirs = [=](State& state) {
    HandWrittenIndexed by_hand(sends, receives);
    on_field(state, [&](double* field, const twinmem::OwnedStream& stream) {
      by_hand.exchange(field, stream.native());
    });
  };
  add({"`IndexPlan`, 100,000 doubles, `staged` to itself",
       300,
       {{"twinmem", ours}, {"gather and pinned copy", theirs, "1"}},
       1,
       9});
}

}  // namespace
}  // namespace bench

// NOLINTNEXTLINE(bugprone-exception-escape): bench::run catches what add_contests throws
int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  std::array<int, 3> ranks = {1, 1, 1};
  const std::array<int, 3> periodic = {1, 1, 1};
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, ranks.data());
  MPI_Cart_create(MPI_COMM_WORLD, 3, ranks.data(), periodic.data(), 0, &comm);
  const auto add_contests = [&] {
    if (ranks[0] > 2) throw std::runtime_error("the halo benchmarks run on 1 or 2 ranks");
    twinmem::mpi::select_device(comm);
    for (const int cells : {32, 128, 256}) bench::add_cube(comm, rank, ranks[0], cells);
    if (ranks[0] == 1) bench::add_indexed();
  };
  const int status = bench::run(argc, argv, add_contests, rank == 0);
  if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
  MPI_Finalize();
  return status;
}
