// Writes checkpoints while the GPU computes, restarts on any number of ranks, and transposes the result.
// Usage: output_and_restart CHECKPOINT_TO_WRITE [CHECKPOINT_TO_READ]
#include <cstdio>
#include <exception>
#include <fstream>
#include <numeric>
#include <stdexcept>
#include <string>

#include <twinmem/mpi.hpp>

#include "common/parallel.hpp"

namespace mpi = twinmem::mpi;

constexpr int nx = 60, ny = 50;
constexpr std::streamsize grid_bytes = sizeof(double) * nx * ny;
constexpr mpi::Domain domain = {.axes = 2, .cells = {nx, ny}};

std::size_t points(const mpi::Patch& patch) {
  return static_cast<std::size_t>(patch.cells[0]) * static_cast<std::size_t>(patch.cells[1]);
}

// A checkpoint holds the step number and then the whole grid, with x fastest.
void write_file(const std::string& path, int step, const double* grid) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(&step), sizeof step);
  file.write(reinterpret_cast<const char*>(grid), grid_bytes);
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
  std::printf("wrote step %d to %s\n", step, path.c_str());
}

void read_file(const std::string& path, int& step, double* grid) {
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(&step), sizeof step);
  file.read(reinterpret_cast<char*>(grid), grid_bytes);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::printf("read step %d from %s\n", step, path.c_str());
}

bool simulate(int rank, const char* output, const char* restart) {
  // 1. Describe three layouts of the grid: whole rows, whole columns, and everything on rank 0.
  const mpi::Layout rows = {.patches = {mpi::decompose(MPI_COMM_WORLD, domain, {1, 0})}};
  const mpi::Layout columns = {.patches = {mpi::decompose(MPI_COMM_WORLD, domain, {0, 1})}};
  mpi::Layout on_rank_0;
  if (rank == 0) on_rank_0.patches = {{.cells = domain.cells}};
  twinmem::Array<double> state(points(rows.patches[0])), transposed(points(columns.patches[0]));
  twinmem::Array<double> whole(rank == 0 ? nx * ny : 0, {.mirror = twinmem::Mirror::Lazy});
  double* const u = state.device_data();

  // 2. Restart: rank 0 reads the grid, and scatters it to the GPUs. A new run numbers the cells instead.
  int step = 0;
  std::iota(whole.begin(), whole.end(), 0.0);
  if (rank == 0 && restart != nullptr) read_file(restart, step, whole.data());
  MPI_Bcast(&step, 1, MPI_INT, 0, MPI_COMM_WORLD);
  mpi::Redistribution scatter(MPI_COMM_WORLD, domain, on_rank_0, rows);
  scatter.copy({{.from = mpi::field(whole.data()), .to = mpi::field(u)}});

  // 3. Output: download and write a snapshot while the GPU runs the next ten steps.
  const twinmem::OwnedStream stream, download_stream;
  mpi::Redistribution gather(MPI_COMM_WORLD, domain, rows, on_rank_0);
  mpi::BoundExchange snapshot = gather.bind({{.from = mpi::field(u), .to = mpi::field(whole.data())}});
  for (const int last = step + 30; step < last; step += 10) {
    snapshot.start(stream);
    snapshot.finish(download_stream);
    for (int i = 0; i < 10; ++i)
      example::parallel_for(state.size(), stream, [=] TWINMEM_PORTABLE(std::size_t cell) { u[cell] += 1; });
    download_stream.wait();
    if (rank == 0) write_file(output, step, whole.data());
  }

  // 4. Transpose: each rank gets whole columns, stored with y fastest.
  mpi::Redistribution transpose(MPI_COMM_WORLD, domain, rows, columns);
  transpose.copy({{.from = mpi::field(u), .to = mpi::field(transposed.device_data()).order({1, 0, 2})}},
                 stream);
  transposed.to_host(stream);
  stream.wait();

  // Each cell must hold its own number plus the number of steps.
  bool right = true;
  const double* value = transposed.data();
  const mpi::Patch& mine = columns.patches[0];
  for (int x = mine.first[0]; x < mine.first[0] + mine.cells[0]; ++x)
    for (int y = 0; y < ny; ++y, ++value) right = right && *value == x + (nx * y) + step;
  if (rank == 0 || !right) std::printf("rank %d: step %d is %s\n", rank, step, right ? "right" : "wrong");
  return right;
}

int main(int argc, char** argv) try {
  int provided = 0, rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (argc < 2) throw std::runtime_error("name the checkpoint to write");
  mpi::select_device(MPI_COMM_WORLD);
  const bool right = simulate(rank, argv[1], argc > 2 ? argv[2] : nullptr);
  MPI_Finalize();
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
