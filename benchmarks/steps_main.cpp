// Whole steps with bound exchanges, on one rank or two. A process that has a graph releases blocks in a
// slower way, so these have a program to themselves.
#include <fmt/core.h>

#include <array>
#include <numeric>
#include <stdexcept>
#include <twinmem/mpi.hpp>

#include "on_ranks.hpp"
#include "step_work.hpp"

namespace bench {
namespace {

namespace mpi = twinmem::mpi;
using benchmark::State;
using twinmem::Transport;

constexpr int steps_in_batch = 10;  // also in one graph

enum class Work : std::uint8_t {
  Step,      ///< six faces and a stencil
  Iteration  ///< and two global sums
};
enum class Way : std::uint8_t { ByHand, Plain, Bound, Graph };

class Solver {
 public:
  Solver(int cells, int peer, Transport transport, Work work)
      : work_(work),
        cube_{cells, stream_.native()},
        plan_(MPI_COMM_WORLD, {.cells = {cells, cells, cells}, .ghost = {1, 1, 1}, .corners = false},
              std::vector<mpi::Neighbours>(3, {peer, peer}), {.transport = transport}),
        by_hand_(cube_, peer),
        total_(mpi::bind_allreduce(MPI_COMM_WORLD, sum_.data(), 1, mpi::Reduce::Sum)) {
    for (std::size_t i = 0; i < 2; ++i) {
      u_.at(i) = twinmem::Array<double>(static_cast<std::size_t>(cube_.points()), on_device);
      halos_.at(i) = plan_.bind({mpi::field(u_.at(i).data())});
    }
    graph_ = twinmem::Graph(stream_, [this] { queue_batch(Way::Bound); });
    const std::vector<double> expected = result(Way::ByHand, peer);
    for (const Way way : {Way::Plain, Way::Bound, Way::Graph})
      if (result(way, peer) != expected) throw std::runtime_error("the ways of taking a step disagree");
  }

  void run(Way way, int batches) {
    for (int batch = 0; batch < batches; ++batch) {
      if (way == Way::Graph) {
        graph_.launch(stream_);
      } else {
        queue_batch(way);
      }
    }
    stream_.wait();
    for (mpi::BoundExchange& halo : halos_) halo.check();
  }

  /// Times only the host's part of one exchange.
  void exchange_behind_kernel(Way way, State& state) {
    state.PauseTiming();
    cube_.stay_busy(std::chrono::milliseconds(10));
    state.ResumeTiming();
    exchange(way, 0);
    state.PauseTiming();
    stream_.wait();
    state.ResumeTiming();
  }

 private:
  static constexpr twinmem::AllocOptions on_device = {.kind = twinmem::AllocKind::Device};

  void exchange(Way way, std::size_t side) {
    if (way == Way::ByHand) {
      by_hand_.exchange(u_.at(side).data());
    } else if (way == Way::Plain) {
      plan_.exchange({mpi::field(u_.at(side).data())}, {.stream = stream_});
    } else {
      halos_.at(side).enqueue(stream_);
    }
  }

  void queue_batch(Way way) {
    for (std::size_t step = 0; step < steps_in_batch; ++step) {
      double* const u = u_.at(step % 2).data();
      exchange(way, step % 2);
      cube_.relax(u, u_.at(1 - (step % 2)).data());
      for (int sums = 0; work_ == Work::Iteration && sums < 2; ++sums) {
        cube_.sum_squares(u, sum_.data());
        if (way == Way::Bound) {
          total_.enqueue(stream_);
        } else {
          by_hand_.allreduce(sum_.data());
        }
        cube_.scale(u, sum_.data());
      }
    }
  }

  std::vector<double> result(Way way, int seed) {
    std::vector<double> values(u_[0].size());
    std::iota(values.begin(), values.end(), seed * 0.5);
    for (twinmem::Array<double>& u : u_) twinmem::copy(u.data(), values.data(), values.size());
    run(way, 1);
    twinmem::copy(values.data(), u_[0].data(), values.size());
    return values;
  }

  Work work_;
  twinmem::OwnedStream stream_;
  CubeKernels cube_;
  mpi::HaloPlan plan_;
  HandWrittenStep by_hand_;
  std::array<twinmem::Array<double>, 2> u_;
  twinmem::Array<double> sum_{1, on_device};
  std::array<mpi::BoundExchange, 2> halos_;
  mpi::BoundExchange total_;
  twinmem::Graph graph_;
};

struct Case {
  Work work;
  int cells;
  Transport transport;
  std::string_view route;
  std::string bound_target;
  std::string graph_target;
  std::string plain_target = {};
};

void add_case(const Case& what, int peer, int batches) {
  const auto solver = std::make_shared<Solver>(what.cells, peer, what.transport, what.work);
  const auto timed = [=](Way way) {
    return [=](State& state) { repeat(state, [&] { solver->run(way, batches); }); };
  };
  const std::string work =
      fmt::format("{}, {}³, {}", what.work == Work::Step ? "Step" : "Iteration", what.cells, what.route);
  const auto against_hand = [&](std::string_view how, Way way, const std::string& target) {
    add({work + std::string(how),
         1,
         {{"twinmem", timed(way)}, {"by hand", timed(Way::ByHand), target}},
         static_cast<double>(batches * steps_in_batch),
         9});
  };
  if (what.work == Work::Step) against_hand(", plain", Way::Plain, what.plain_target);
  against_hand(", bound", Way::Bound, what.bound_target);
  against_hand(", from a graph", Way::Graph, what.graph_target);
}

void add_host_time(int peer, Transport transport, std::string_view route) {
  const auto solver = std::make_shared<Solver>(32, peer, transport, Work::Step);
  const auto timed = [=](Way way) {
    return [=](State& state) {
      while (state.KeepRunning()) solver->exchange_behind_kernel(way, state);
    };
  };
  add({fmt::format("Host's time in `enqueue` behind a 10 ms kernel, {}", route),
       3,
       {{"twinmem", timed(Way::Bound)}, {"by hand", timed(Way::ByHand)}},
       1,
       5});
}

bool has_nccl() {
  try {
    const mpi::IndexPlan trial(MPI_COMM_SELF, mpi::SendsOnly{}, {.transport = Transport::Nccl});
    return true;
  } catch (const twinmem::Error&) {
    return false;
  }
}

void add_contests(int rank, int ranks) {
  if (ranks > 2) throw std::runtime_error("the step benchmarks run on 1 or 2 ranks");
  mpi::select_device(MPI_COMM_WORLD);
  if (ranks == 2) {
    for (const Case& what : {Case{Work::Step, 32, Transport::Auto, "2 ranks", "1.8", ""},
                             Case{Work::Step, 128, Transport::Auto, "2 ranks", "2.8", ""},
                             Case{Work::Iteration, 32, Transport::Auto, "2 ranks", "1.7", ""}})
      add_case(what, 1 - rank, 4);
    add_host_time(1 - rank, Transport::Auto, "2 ranks");
    return;
  }
  for (const Case& what : {Case{Work::Step, 32, Transport::Auto, "one rank", "", "7"},
                           Case{Work::Iteration, 32, Transport::Auto, "one rank", "", "4"},
                           Case{Work::Step, 16, Transport::Staged, "`staged` to itself", "1.4", "1.6", "1"},
                           Case{Work::Step, 128, Transport::Staged, "`staged` to itself", "1", ""}})
    add_case(what, 0, 20);
  if (has_nccl()) add_case({Work::Step, 32, Transport::Nccl, "`nccl` to itself", "", "2.6"}, 0, 20);
  add_host_time(0, Transport::Staged, "`staged` to itself");
}

}  // namespace
}  // namespace bench

// NOLINTNEXTLINE(bugprone-exception-escape): bench::run catches what add_contests throws
int main(int argc, char** argv) { return bench::run_on_ranks(argc, argv, bench::add_contests); }
