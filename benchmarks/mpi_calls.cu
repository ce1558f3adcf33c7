// Measures halos as programs hand them to MPI: six faces of doubles, two deep, as six messages to one peer.
// It runs under twinmem-run, and its baselines call the MPI library's own functions.
#include <dlfcn.h>
#include <mpi.h>

#include <array>
#include <numeric>
#include <stdexcept>

#include "gpu_aware.hpp"
#include "harness.hpp"

namespace bench {
namespace {

using benchmark::State;

constexpr int depth = 2;
constexpr std::size_t face_count = 6;
constexpr unsigned threads = 256;

struct MpiFunctions {
  decltype(&MPI_Isend) isend = MPI_Isend;
  decltype(&MPI_Irecv) irecv = MPI_Irecv;
  decltype(&MPI_Waitall) waitall = MPI_Waitall;
  decltype(&MPI_Allreduce) allreduce = MPI_Allreduce;
};

/// Returns the functions that the program would reach without twinmem-run.
MpiFunctions mpi_alone() {
  auto* const find =
      reinterpret_cast<void* (*)(const char*)>(dlsym(RTLD_DEFAULT, "twinmem_original_mpi_function"));
  if (find == nullptr) throw std::runtime_error("run this benchmark under twinmem-run");
  MpiFunctions alone;
  const auto replace = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(find(name));
  };
  replace(alone.isend, "MPI_Isend");
  replace(alone.irecv, "MPI_Irecv");
  replace(alone.waitall, "MPI_Waitall");
  replace(alone.allreduce, "MPI_Allreduce");
  return alone;
}

struct Faces {
  int first[face_count][3];
  int count[face_count][3];
};

__global__ void move_faces(double* field, double* packed, const __grid_constant__ Faces faces, int side,
                           bool packs) {
  const int* const first = faces.first[blockIdx.y];
  const int* const count = faces.count[blockIdx.y];
  const int values = count[0] * count[1] * count[2];
  const auto i = static_cast<int>(blockIdx.x * threads + threadIdx.x);
  if (i >= values) return;
  double& cell =
      field[((i / count[0] / count[1] + first[2]) * side + i / count[0] % count[1] + first[1]) * side +
            i % count[0] + first[0]];
  double& value = packed[static_cast<int>(blockIdx.y) * values + i];
  (packs ? value : cell) = packs ? cell : value;
}

class Halo {
 public:
  Halo(int cells, int peer)
      : side_(cells + 2 * depth),
        values_(depth * cells * cells),
        peer_(peer),
        pageable_(2 * face_count * values()) {
    for (std::size_t face = 0; face < face_count; ++face) {
      for (std::size_t axis = 0; axis < 3; ++axis) {
        const bool across = axis == face / 2;
        owned_.count[face][axis] = ghosts_.count[face][axis] = across ? depth : cells;
        owned_.first[face][axis] = across && face % 2 == 1 ? cells : depth;
        ghosts_.first[face][axis] = !across ? depth : face % 2 == 1 ? 0 : cells + depth;
      }
      owned_types_.at(face) = subarray(owned_, face);
      ghost_types_.at(face) = subarray(ghosts_, face);
    }
  }

  void with_subarrays(const MpiFunctions& mpi) {
    for (std::size_t i = 0; i < face_count; ++i)
      mpi.irecv(field(), 1, ghost_types_.at(i), peer_, tag(i), MPI_COMM_WORLD, &requests_.at(i));
    for (std::size_t i = 0; i < face_count; ++i)
      mpi.isend(field(), 1, owned_types_.at(i), peer_, tag(i), MPI_COMM_WORLD, &requests_.at(face_count + i));
    mpi.waitall(2 * face_count, requests_.data(), MPI_STATUSES_IGNORE);
  }
  void packed_on_the_device(const MpiFunctions& mpi) {
    between_kernels(device_, [&](double* packed) { exchange(mpi, packed); });
  }
  void packed_into_pinned_memory(const MpiFunctions& mpi) {
    between_kernels(pinned_, [&](double* packed) { exchange(mpi, packed); });
  }
  void with_pageable_copies(const MpiFunctions& mpi) {
    between_kernels(device_, [&](double* packed) {
      const auto copy = [&](double* to, const double* from, std::size_t face) {
        check(cudaMemcpy(to + face * values(), from + face * values(), values() * sizeof(double),
                         cudaMemcpyDefault));
      };
      for (std::size_t i = 0; i < face_count; ++i) copy(pageable_.data(), packed, i);
      exchange(mpi, pageable_.data());
      for (std::size_t i = face_count; i < 2 * face_count; ++i) copy(packed, pageable_.data(), i);
    });
  }

  /// Returns the field after one exchange, from values that differ in every cell.
  std::vector<double> result_of(const std::function<void()>& exchange_once) {
    std::vector<double> host(cube(side_));
    std::iota(host.begin(), host.end(), peer_ * 0.5);
    check(cudaMemcpy(field(), host.data(), host.size() * sizeof(double), cudaMemcpyDefault));
    check(cudaDeviceSynchronize());
    exchange_once();
    check(cudaMemcpy(host.data(), field(), host.size() * sizeof(double), cudaMemcpyDefault));
    return host;
  }

 private:
  static std::size_t cube(int side) {
    return static_cast<std::size_t>(side) * static_cast<std::size_t>(side * side);
  }
  static int tag(std::size_t face) { return static_cast<int>(face); }
  std::size_t values() const { return static_cast<std::size_t>(values_); }
  double* field() const { return reinterpret_cast<double*>(field_.get()); }

  MPI_Datatype subarray(const Faces& faces, std::size_t face) const {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_subarray(3, std::array{side_, side_, side_}.data(), faces.count[face], faces.first[face],
                             MPI_ORDER_FORTRAN, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
  }

  void exchange(const MpiFunctions& mpi, double* packed) {
    for (std::size_t i = 0; i < face_count; ++i)
      mpi.irecv(packed + (face_count + i) * values(), values_, MPI_DOUBLE, peer_, tag(i), MPI_COMM_WORLD,
                &requests_.at(i));
    for (std::size_t i = 0; i < face_count; ++i)
      mpi.isend(packed + i * values(), values_, MPI_DOUBLE, peer_, tag(i), MPI_COMM_WORLD,
                &requests_.at(face_count + i));
    mpi.waitall(2 * face_count, requests_.data(), MPI_STATUSES_IGNORE);
  }

  template <class Work>
  void between_kernels(const RawMemory& memory, const Work& work) {
    auto* const packed = reinterpret_cast<double*>(memory.get());
    const dim3 grid((static_cast<unsigned>(values_) + threads - 1) / threads, face_count);
    move_faces<<<grid, threads>>>(field(), packed, owned_, side_, true);
    check(cudaDeviceSynchronize());
    work(packed);
    move_faces<<<grid, threads>>>(field(), packed + face_count * values(), ghosts_, side_, false);
    check(cudaDeviceSynchronize());
  }

  int side_;
  int values_;
  int peer_;
  std::vector<double> pageable_;
  RawMemory field_ = raw_device(cube(side_) * sizeof(double));
  RawMemory device_ = raw_device(pageable_.size() * sizeof(double));
  RawMemory pinned_ = raw_pinned(pageable_.size() * sizeof(double));
  Faces owned_ = {};
  Faces ghosts_ = {};
  std::array<MPI_Datatype, face_count> owned_types_ = {};
  std::array<MPI_Datatype, face_count> ghost_types_ = {};
  std::array<MPI_Request, 2 * face_count> requests_ = {};
};

void add_halo(int cells, int rank, int ranks) {
  const auto halo = std::make_shared<Halo>(cells, (rank + 1) % ranks);
  const MpiFunctions alone = mpi_alone();
  const std::vector<double> expected = halo->result_of([&] { halo->with_pageable_copies(alone); });
  const auto contender = [&](std::string name, void (Halo::*way)(const MpiFunctions&),
                             const MpiFunctions& mpi, std::string target = {}) {
    const auto once = [=] { ((*halo).*way)(mpi); };
    if (halo->result_of(once) != expected) throw std::runtime_error(name + " gave other ghosts");
    return Contender{std::move(name), [=](State& state) { repeat(state, once); }, std::move(target)};
  };
  const std::string where = std::to_string(cells) + (ranks == 1 ? "³, to itself" : "³, 2 ranks");
  const std::int64_t iterations = ranks == 1 && cells != 256 ? 100 : 10;
  const Contender pinned =
      contender("packed into pinned memory by hand", &Halo::packed_into_pinned_memory, alone);
  Contest packed = {
      "Packed halo, " + where, iterations, {contender("twinmem", &Halo::packed_on_the_device, {})}};
  Contest typed = {
      "Subarray halo, " + where, iterations, {contender("twinmem", &Halo::with_subarrays, {}), pinned}};
  if (mpi_is_gpu_aware()) {
    packed.contenders.push_back(contender("that MPI alone", &Halo::packed_on_the_device, alone, "0.97"));
    // The MPI's own way takes up to half a second each time, so it has a contest with fewer turns.
    if (ranks == 1 && cells != 256) {
      add({"Subarray halo against MPI, " + where,
           3,
           {typed.contenders.front(),
            contender("that MPI alone", &Halo::with_subarrays, alone, cells == 32 ? "250" : "3000")},
           1,
           5});
    }
  } else {
    const char* const target = ranks != 1 ? "1" : cells == 32 ? "1.3" : cells == 128 ? "1.9" : "2.7";
    packed.contenders.push_back(
        contender("pageable copies by hand", &Halo::with_pageable_copies, alone, target));
    packed.contenders.push_back(pinned);
  }
  add(packed);
  add(typed);
}

/// `values` has room for the two buffers, on different pages.
void add_host_calls(const std::string& where, std::size_t values) {
  const auto add_call = [&](const std::string& name, double calls, auto make_calls) {
    const auto through = [=](const MpiFunctions& mpi) {
      return [=](State& state) {
        const std::unique_ptr<double[]> array(new double[values]);
        array[0] = 1;
        repeat(state, [&] { make_calls(mpi, array.get(), array.get() + values - 1); });
      };
    };
    add({name + ", " + where,
         20000,
         {{"twinmem", through({})}, {"without twinmem", through(mpi_alone()), "0.15 µs more"}},
         calls});
  };
  // The wait counts with the two calls that have a buffer.
  add_call("`MPI_Irecv` or `MPI_Isend`", 2, [](const MpiFunctions& mpi, double* from, double* to) {
    std::array<MPI_Request, 2> requests = {};
    mpi.irecv(to, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, requests.data());
    mpi.isend(from, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[1]);
    mpi.waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  });
  add_call("`MPI_Allreduce`", 1, [](const MpiFunctions& mpi, double* from, double* to) {
    mpi.allreduce(from, to, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_SELF);
  });
}

}  // namespace
}  // namespace bench

// NOLINTNEXTLINE(bugprone-exception-escape): bench::run catches what add_contests throws
int main(int argc, char** argv) {
  cudaFree(nullptr);  // UCX takes device memory only if a context exists when MPI starts.
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const auto add_contests = [&] {
    if (ranks > 2) throw std::runtime_error("the benchmarks of MPI calls run on 1 or 2 ranks");
    for (const int cells : {32, 128, 256}) bench::add_halo(cells, rank, ranks);
    if (ranks != 1) return;
    bench::add_host_calls("in 8 KiB of host memory", bench::kib);
    // `malloc` maps an array this large, so only the driver can tell it from device memory.
    bench::add_host_calls("in 64 MiB of host memory", 8 * bench::mib);
  };
  const int status = bench::run(argc, argv, add_contests, rank == 0);
  if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
  MPI_Finalize();
  return status;
}
