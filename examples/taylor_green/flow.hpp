// Weakly compressible Navier-Stokes on a periodic square of side 2 pi, with central differences.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include <twinmem/kokkos.hpp>
#include <twinmem/mpi.hpp>

#include "common/ranks.hpp"

namespace example {

/// The cells of the square that one rank of a 2D periodic communicator owns.
struct Tile {
  static constexpr int ghost = 2;

  Tile(MPI_Comm cartesian, int cells_a_side) : width(2 * std::numbers::pi / cells_a_side) {
    std::array<int, 2> ranks = {};
    std::array<int, 2> periodic = {};
    std::array<int, 2> place = {};
    MPI_Cart_get(cartesian, 2, ranks.data(), periodic.data(), place.data());
    first_x = share_start(cells_a_side, ranks[0], place[0]);
    first_y = share_start(cells_a_side, ranks[1], place[1]);
    nx = share_start(cells_a_side, ranks[0], place[0] + 1) - first_x;
    ny = share_start(cells_a_side, ranks[1], place[1] + 1) - first_y;
  }

  double width;
  int first_x, first_y, nx, ny;
};

/// Taylor and Green's vortices keep their shape, and their velocity decays as exp(-2 nu t).
template <class MemorySpace>
class Flow {
 public:
  using Field = Kokkos::View<double**, MemorySpace>;

  static constexpr double viscosity = 0.05;
  static constexpr double sound_speed = 20;

  /// What a step works out on the way: the next pressure, and the flux of momentum.
  struct Temporaries {
    Field pressure, xx, xy, yy;
  };

  Flow(MPI_Comm cartesian, int cells_a_side)
      : comm_(cartesian),
        tile_(cartesian, cells_a_side),
        dt_(std::min(0.5 * tile_.width / sound_speed, 0.25 * tile_.width * tile_.width / viscosity)),
        plan_(cartesian, {.cells = {tile_.nx, tile_.ny, 1}, .ghost = {Tile::ghost, Tile::ghost, 0}}),
        u_(field("u")),
        v_(field("v")),
        p_(field("p")) {
    start();
  }

  double time() const { return dt_ * steps_; }
  double exact_decay() const { return std::exp(-2 * viscosity * time()); }

  Temporaries temporaries() const { return {field("pressure"), field("xx"), field("xy"), field("yy")}; }

  void step() { step(temporaries()); }

  void step(const Temporaries& next) {
    using twinmem::mpi::field;
    plan_.exchange({field(u_), field(v_), field(p_)}, {.stream = instance_});
    const auto u = u_, v = v_, p = p_;  // NOLINT(*-unnecessary-copy-initialization): kernels capture them
    const double dt = dt_;
    const double slope = 0.5 / tile_.width;
    Kokkos::parallel_for(
        "fluxes", cells(1), KOKKOS_LAMBDA(int i, int j) {
          const double ux = (u(i + 1, j) - u(i - 1, j)) * slope;
          const double uy = (u(i, j + 1) - u(i, j - 1)) * slope;
          const double vx = (v(i + 1, j) - v(i - 1, j)) * slope;
          const double vy = (v(i, j + 1) - v(i, j - 1)) * slope;
          const double pressure = p(i, j) - (dt * sound_speed * sound_speed * (ux + vy));
          next.pressure(i, j) = pressure;
          next.xx(i, j) = (u(i, j) * u(i, j)) + pressure - (2 * viscosity * ux);
          next.yy(i, j) = (v(i, j) * v(i, j)) + pressure - (2 * viscosity * vy);
          next.xy(i, j) = (u(i, j) * v(i, j)) - (viscosity * (uy + vx));
        });
    Kokkos::parallel_for(
        "update", cells(0), KOKKOS_LAMBDA(int i, int j) {
          u(i, j) -=
              dt * slope * (next.xx(i + 1, j) - next.xx(i - 1, j) + next.xy(i, j + 1) - next.xy(i, j - 1));
          v(i, j) -=
              dt * slope * (next.xy(i + 1, j) - next.xy(i - 1, j) + next.yy(i, j + 1) - next.yy(i, j - 1));
          p(i, j) = next.pressure(i, j);
        });
    ++steps_;
  }

  void start() {
    const auto u = u_, v = v_, p = p_;  // NOLINT(*-unnecessary-copy-initialization)
    const Tile tile = tile_;
    Kokkos::parallel_for(
        "start", cells(0), KOKKOS_LAMBDA(int i, int j) {
          const double x = (tile.first_x + i - Tile::ghost) * tile.width;
          const double y = (tile.first_y + j - Tile::ghost) * tile.width;
          u(i, j) = sin(x) * cos(y);
          v(i, j) = -cos(x) * sin(y);
          p(i, j) = (cos(2 * x) + cos(2 * y)) / 4;
        });
    steps_ = 0;
  }

  /// The root mean square of the velocity's distance from the exact one, over that of the first velocity.
  double error() const {
    const auto u = u_, v = v_;  // NOLINT(*-unnecessary-copy-initialization)
    const Tile tile = tile_;
    const double decay = exact_decay();
    double sum = 0;
    Kokkos::parallel_reduce(
        "error", cells(0),
        KOKKOS_LAMBDA(int i, int j, double& squares) {
          const double x = (tile.first_x + i - Tile::ghost) * tile.width;
          const double y = (tile.first_y + j - Tile::ghost) * tile.width;
          const double du = u(i, j) - (decay * sin(x) * cos(y));
          const double dv = v(i, j) + (decay * cos(x) * sin(y));
          squares += (du * du) + (dv * dv);
        },
        sum);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, comm_);
    return std::sqrt(sum / 2) * tile.width / std::numbers::pi;
  }

 private:
  Field field(const char* label) const {
    const auto extent = [](int cells) {
      return static_cast<std::size_t>(cells) + (2 * std::size_t{Tile::ghost});
    };
    return Field(Kokkos::view_alloc(Kokkos::WithoutInitializing, std::string(label)), extent(tile_.nx),
                 extent(tile_.ny));
  }

  /// The owned cells, and `rim` layers of ghosts.
  auto cells(int rim) const {
    const int first = Tile::ghost - rim;
    return Kokkos::MDRangePolicy<Kokkos::Rank<2>>(
        instance_, {first, first}, {Tile::ghost + tile_.nx + rim, Tile::ghost + tile_.ny + rim});
  }

  Kokkos::DefaultExecutionSpace instance_;
  MPI_Comm comm_;
  Tile tile_;
  double dt_;
  int steps_ = 0;
  twinmem::mpi::HaloPlan plan_;
  Field u_, v_, p_;
};

inline MPI_Comm periodic_square(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  std::array<int, 2> ranks = {};
  const std::array<int, 2> periodic = {1, 1};
  MPI_Dims_create(size, 2, ranks.data());
  MPI_Comm cartesian = MPI_COMM_NULL;
  MPI_Cart_create(comm, 2, ranks.data(), periodic.data(), 0, &cartesian);
  return cartesian;
}

}  // namespace example
