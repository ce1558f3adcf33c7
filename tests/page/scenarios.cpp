// test_page.py runs this program with the name of a scenario, and reads the page that it leaves.
#include <mpi.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include <twinmem/mpi.hpp>
#include <twinmem/twinmem.hpp>

namespace {

using namespace twinmem;

constexpr std::size_t mebibyte = std::size_t{1} << 20U;

Array<char> on_the_device(std::size_t bytes, std::string_view label) {
  return Array<char>(bytes, {.kind = AllocKind::Device, .label = label});
}

void waste() {
  Array<char> table(8 * mebibyte, {.label = "table"});
  fill(table.data(), table.size(), 'x');
  for (int step = 0; step < 20; ++step) {
    const Array<char> scratch = on_the_device(2 * mebibyte, "scratch");
    table.to_device();  // the upload
  }
}

void one_line_for_many_fields() {
  std::vector<Array<char>> fields;
  for (int i = 0; i < 5; ++i) {
    fields.emplace_back(mebibyte, AllocOptions{.label = "field " + std::to_string(i)});
    fill(fields.back().data(), mebibyte, 'x');
  }
  for (int step = 0; step < 3; ++step) {
    for (const Array<char>& field : fields) field.to_device();  // each field
  }
  const Array<char> larger(4 * mebibyte, {.label = "larger"});
  larger.to_device();
}

void hostile_labels() {
  const std::vector<std::string> labels = {"</script><script>document.title='broken'</script>",
                                           "<img src=missing.png onerror=\"throw 1\">", "<!--<script>",
                                           std::string("a\n\0\"b\xff", 6), "__proto__"};
  std::vector<Array<char>> arrays;
  for (const std::string& label : labels) {
    arrays.emplace_back(mebibyte, AllocOptions{.label = label}, CallSite{"folder/<b>file.cpp", 7});
    arrays.back().to_device();
  }
}

void out_of_memory() {
  const Array<char> hoard = on_the_device(40 * mebibyte, "hoard");
  const Array<char> last = on_the_device(48 * mebibyte, "last straw");
}

void exits_after_failure() {
  try {
    out_of_memory();
  } catch (const OutOfMemory&) {
    std::exit(1);
  }
}

void many_labels() {
  std::vector<Array<char>> arrays;
  for (std::size_t i = 0; i < 200; ++i) {
    arrays.emplace_back(1000 + i, AllocOptions{.label = "array " + std::to_string(i)});
    arrays.back().to_device();
  }
}

void survives_failures() {
  for (int attempt = 0; attempt < 1000; ++attempt) {
    try {
      on_the_device(100 * mebibyte, "too large");
    } catch (const OutOfMemory&) {
      on_the_device(mebibyte, "smaller");
    }
  }
  finalize();
  on_the_device(2 * mebibyte, "after finalize");
}

void grows_between_failures() {
  std::vector<Array<char>> arrays;
  for (std::size_t i = 0; i < 160; ++i) {
    arrays.emplace_back(1000 + i, AllocOptions{.label = "array " + std::to_string(i)});
    arrays.back().to_device();
    try {
      if (i % 40 == 0) on_the_device(100 * mebibyte, "too large");
    } catch (const OutOfMemory&) {
      arrays.pop_back();
    }
  }
}

void terminated() {
  const Array<char> held = on_the_device(mebibyte, "held");
  kill(getpid(), SIGTERM);
  for (;;) pause();
}

/// Runs `work` with this rank's number, between `MPI_Init` and `MPI_Finalize`.
template <class Work>
void with_mpi(const Work& work) {
  int provided = 0;
  int rank = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  work(rank);
  MPI_Finalize();
}

/// The ring has the ranks in reverse order, so that the page must translate them.
void rank_0_is_late(int rank) {
  int ranks = 0;
  const int periodic = 1;
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
  MPI_Cart_create(reversed, 1, &ranks, &periodic, 0, &ring);
  mpi::HaloPlan plan(ring, {.cells = {1000, 1, 1}, .ghost = {100, 0, 0}});  // the plan
  Array<char> row = on_the_device(1200, "row");
  mpi::BoundExchange halo = plan.bind({mpi::field(row.data())});
  const OwnedStream stream;
  for (int step = 0; step < 10; ++step) {
    if (rank == 0) std::this_thread::sleep_for(std::chrono::milliseconds(40));
    halo.enqueue(stream);
    stream.wait();
  }
  MPI_Comm_free(&ring);
  MPI_Comm_free(&reversed);
}

void rank_1_aborts(int rank) {
  const Array<char> held = on_the_device(mebibyte, rank == 1 ? "of the rank that aborts" : "of another");
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) MPI_Abort(MPI_COMM_WORLD, 3);
  MPI_Barrier(MPI_COMM_WORLD);
}

void rank_1_runs_out(int rank) {
  const Array<char> held = on_the_device(mebibyte, "held");
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) out_of_memory();
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): one scenario dies of its exception
  const std::map<std::string, void (*)()> scenarios = {{"nothing", [] { initialize({}); }},
                                                       {"waste", waste},
                                                       {"fields", one_line_for_many_fields},
                                                       {"hostile", hostile_labels},
                                                       {"out_of_memory", out_of_memory},
                                                       {"exits", exits_after_failure},
                                                       {"survives", survives_failures},
                                                       {"many_labels", many_labels},
                                                       {"grows", grows_between_failures},
                                                       {"terminated", terminated},
                                                       {"late", [] { with_mpi(rank_0_is_late); }},
                                                       {"rank_runs_out", [] { with_mpi(rank_1_runs_out); }},
                                                       {"abort", [] { with_mpi(rank_1_aborts); }}};
  scenarios.at(argc > 1 ? argv[1] : "")();
}
