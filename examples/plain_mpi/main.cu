// Heat spreads through a periodic cube. The program is plain CUDA and MPI: it hands MPI device addresses and
// subarray datatypes, and knows nothing of twinmem. Run it on any MPI with
//
//   mpirun -n 4 twinmem-run ./plain_mpi
#include <cuda_runtime_api.h>
#include <mpi.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <utility>

namespace {

constexpr int cells =
    32;  // Each rank has this many cells along each axis, and one layer of ghosts around them.
constexpr int side = cells + 2;
constexpr int steps = 50;
constexpr double rate = 0.1;

struct Wave {
  double first[3];   // These are the phases of the rank's first cell along x, y and z.
  double change[3];  // The phases change this much from cell to cell.

  __device__ double at(unsigned x, unsigned y, unsigned z) const {
    return sin(first[0] + change[0] * x) * sin(first[1] + change[1] * y) * sin(first[2] + change[2] * z);
  }
};

__device__ unsigned own_cell() { return ((blockIdx.y + 1) * side + blockIdx.x + 1) * side + threadIdx.x + 1; }

__global__ void set_to_wave(double* u, Wave wave) {
  u[own_cell()] = wave.at(threadIdx.x, blockIdx.x, blockIdx.y);
}

__global__ void diffuse(const double* u, double* next) {
  const unsigned i = own_cell();
  const double around =
      u[i - 1] + u[i + 1] + u[i - side] + u[i + side] + u[i - side * side] + u[i + side * side];
  next[i] = u[i] + rate * (around - 6 * u[i]);
}

__global__ void count_wrong(const double* u, Wave wave, double amplitude, int* wrong) {
  const double error = u[own_cell()] - amplitude * wave.at(threadIdx.x, blockIdx.x, blockIdx.y);
  if (!(fabs(error) < 1e-12)) atomicAdd(wrong, 1);
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  static_cast<void>(std::fprintf(stderr, "plain_mpi: %s\n", cudaGetErrorString(status)));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

/// Returns the datatype of the plane at `position` along `axis`, without its edges.
MPI_Datatype plane(std::size_t axis, int position) {
  const std::array sizes = {side, side, side};
  std::array counts = {cells, cells, cells};
  std::array starts = {1, 1, 1};
  counts.at(axis) = 1;
  starts.at(axis) = position;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_subarray(3, sizes.data(), counts.data(), starts.data(), MPI_ORDER_FORTRAN, MPI_DOUBLE,
                           &type);
  MPI_Type_commit(&type);
  return type;
}

struct Face {
  MPI_Datatype owned, ghosts;
  int to, from;
};

void exchange(double* u, const std::array<Face, 6>& faces, MPI_Comm comm) {
  std::array<MPI_Request, 12> requests = {};
  MPI_Request* request = requests.data();
  for (int tag = 0; const Face& face : faces) MPI_Irecv(u, 1, face.ghosts, face.from, tag++, comm, request++);
  check(cudaDeviceSynchronize());  // MPI does not wait for the kernel that wrote the faces.
  for (int tag = 0; const Face& face : faces) MPI_Isend(u, 1, face.owned, face.to, tag++, comm, request++);
  MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int ranks = 0;
  int rank = 0;
  int devices = 0;
  std::array<int, 3> grid = {};
  std::array<int, 3> place = {};
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Dims_create(ranks, 3, grid.data());
  MPI_Cart_create(MPI_COMM_WORLD, 3, grid.data(), std::array{1, 1, 1}.data(), 0, &comm);
  MPI_Comm_rank(comm, &rank);
  MPI_Cart_coords(comm, rank, 3, place.data());
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(rank % devices));

  // One period of a sine fits along each axis, so each step multiplies the field by `decay`.
  Wave wave = {};
  double decay = 1;
  std::array<Face, 6> faces = {};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    wave.change[axis] = 2 * std::numbers::pi / (grid.at(axis) * cells);
    wave.first[axis] = 1 + wave.change[axis] * place.at(axis) * cells;
    decay -= 2 * rate * (1 - std::cos(wave.change[axis]));
    int lower = 0;
    int upper = 0;
    MPI_Cart_shift(comm, static_cast<int>(axis), 1, &lower, &upper);
    faces.at(2 * axis) = {plane(axis, 1), plane(axis, cells + 1), lower, upper};
    faces.at(2 * axis + 1) = {plane(axis, cells), plane(axis, 0), upper, lower};
  }

  double* u = nullptr;
  double* next = nullptr;
  int* wrong = nullptr;
  for (double** field : {&u, &next})
    check(cudaMalloc(reinterpret_cast<void**>(field), sizeof(double) * side * side * side));
  check(cudaMalloc(reinterpret_cast<void**>(&wrong), sizeof(int)));
  check(cudaMemset(wrong, 0, sizeof(int)));
  const dim3 rows(cells, cells);
  set_to_wave<<<rows, cells>>>(u, wave);
  for (int step = 0; step < steps; ++step) {
    exchange(u, faces, comm);
    diffuse<<<rows, cells>>>(u, next);
    std::swap(u, next);
  }
  count_wrong<<<rows, cells>>>(u, wave, std::pow(decay, steps), wrong);
  check(cudaDeviceSynchronize());

  int all_wrong = 0;
  MPI_Allreduce(wrong, &all_wrong, 1, MPI_INT, MPI_SUM, comm);
  if (rank == 0) std::printf("After %d steps, %d cells differ from the exact solution.\n", steps, all_wrong);
  for (Face& face : faces) {
    MPI_Type_free(&face.owned);
    MPI_Type_free(&face.ghosts);
  }
  for (void* memory : std::array<void*, 3>{u, next, wrong}) check(cudaFree(memory));
  MPI_Comm_free(&comm);
  MPI_Finalize();
  return all_wrong == 0 ? 0 : 1;
}
