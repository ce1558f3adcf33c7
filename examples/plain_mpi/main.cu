// Heat spreads through a periodic sheet, and each rank owns a strip of columns. The program is plain CUDA and
// MPI: it passes device addresses and a strided datatype to MPI, and makes no twinmem call.
#include <cuda_runtime_api.h>
#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <utility>

constexpr int nx = 32, ny = 32, steps = 50;  // Each rank owns nx columns of ny cells.
constexpr int width = nx + 2;                // Each row has a ghost cell at both ends.
constexpr double rate = 0.1, two_pi = 6.283185307179586;

// In these kernels, each block handles one row and each thread one cell.
__device__ unsigned cell(unsigned row) { return row % ny * width + 1 + threadIdx.x; }

__device__ double wave(int rank, int ranks) {
  const double x = (rank + 1.0 * threadIdx.x / nx) / ranks, y = 1.0 * blockIdx.x / ny;
  return sin(1 + two_pi * x) * sin(1 + two_pi * y);
}

__global__ void set_to_wave(double* u, int rank, int ranks) { u[cell(blockIdx.x)] = wave(rank, ranks); }

__global__ void diffuse(const double* u, double* next) {
  const unsigned i = cell(blockIdx.x), above = cell(blockIdx.x + 1), below = cell(blockIdx.x + ny - 1);
  next[i] = u[i] + rate * (u[i - 1] + u[i + 1] + u[above] + u[below] - 4 * u[i]);
}

__global__ void count_wrong(const double* u, int rank, int ranks, double amplitude, int* wrong) {
  if (!(fabs(u[cell(blockIdx.x)] - amplitude * wave(rank, ranks)) < 1e-12)) atomicAdd(wrong, 1);
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  static_cast<void>(std::fprintf(stderr, "plain_mpi: %s\n", cudaGetErrorString(status)));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, ranks = 0, devices = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(rank % devices));

  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(ny, 1, width, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  double *u = nullptr, *next = nullptr;
  int* wrong = nullptr;
  check(cudaMalloc(reinterpret_cast<void**>(&u), sizeof(double) * width * ny));
  check(cudaMalloc(reinterpret_cast<void**>(&next), sizeof(double) * width * ny));
  check(cudaMalloc(reinterpret_cast<void**>(&wrong), sizeof(int)));
  check(cudaMemset(wrong, 0, sizeof(int)));

  set_to_wave<<<ny, nx>>>(u, rank, ranks);
  for (int step = 0; step < steps; ++step) {
    check(cudaDeviceSynchronize());  // The kernel that writes u must finish before MPI reads u.
    MPI_Sendrecv(u + 1, 1, column, left, 0, u + nx + 1, 1, column, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(u + nx, 1, column, right, 1, u, 1, column, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    diffuse<<<ny, nx>>>(u, next);
    std::swap(u, next);
  }

  // Each step multiplies the wave by `decay`, so the exact solution is known.
  const double decay = 1 - 2 * rate * (2 - std::cos(two_pi / (ranks * nx)) - std::cos(two_pi / ny));
  count_wrong<<<ny, nx>>>(u, rank, ranks, std::pow(decay, steps), wrong);
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  int all_wrong = 0;
  MPI_Allreduce(wrong, &all_wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) std::printf("After %d steps, %d cells differ from the exact solution.\n", steps, all_wrong);

  check(cudaFree(u));
  check(cudaFree(next));
  check(cudaFree(wrong));
  MPI_Type_free(&column);
  MPI_Finalize();
  return all_wrong == 0 ? 0 : 1;
}
