// Defines what the benchmarks of reductions and of redistributions share.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <string_view>
#include <twinmem/mpi.hpp>
#include <vector>

#include "harness.hpp"

namespace bench {

using Triple = std::array<int, 3>;

inline constexpr twinmem::AllocOptions on_device = {.kind = twinmem::AllocKind::Device};

inline std::string_view ghost_layers(int ghost) { return ghost == 0 ? "no ghosts" : "one ghost layer"; }
inline std::string_view rank_count(int ranks) { return ranks == 1 ? "one rank" : "2 ranks"; }

/// Describes the dense array of one patch.
struct PatchArray {
  twinmem::mpi::Patch patch;
  int ghost = 0;
  Triple order = {0, 1, 2};  ///< Lists the axes, fastest first.

  twinmem::mpi::Layout layout() const { return {{patch}, {ghost, ghost, ghost}}; }
  std::size_t size() const { return extent(0) * extent(1) * extent(2); }

  /// Returns the array's elements, with `value_at(cell)` in each cell of the patch and NaN in the ghosts. The
  /// cells have the domain's indices, and are visited in the order of memory.
  template <class T, class ValueAt>
  std::vector<T> values(const ValueAt& value_at) const {
    std::vector<T> elements(size(), std::numeric_limits<T>::quiet_NaN());
    const std::size_t fast = axis(0);
    const std::size_t middle = axis(1);
    const std::size_t slow = axis(2);
    const auto skip = static_cast<std::size_t>(ghost);
    Triple cell = {};
    for (std::size_t k = skip; k + skip < extent(slow); ++k) {
      cell[slow] = patch.first[slow] + static_cast<int>(k - skip);
      for (std::size_t j = skip; j + skip < extent(middle); ++j) {
        cell[middle] = patch.first[middle] + static_cast<int>(j - skip);
        T* element = &elements[(k * extent(middle) + j) * extent(fast) + skip];
        for (cell[fast] = patch.first[fast]; cell[fast] < patch.first[fast] + patch.cells[fast]; ++cell[fast])
          *element++ = static_cast<T>(value_at(cell));
      }
    }
    return elements;
  }

 private:
  std::size_t axis(std::size_t position) const { return static_cast<std::size_t>(order.at(position)); }
  std::size_t extent(std::size_t along) const {
    const int points = patch.cells.at(along) + 2 * ghost;
    return static_cast<std::size_t>(points);
  }
};

template <class T>
twinmem::Array<T> upload(const std::vector<T>& values) {
  twinmem::Array<T> array(values.size(), on_device);
  twinmem::copy(array.data(), values.data(), values.size());
  return array;
}

template <class T>
std::vector<T> download(const twinmem::Array<T>& array) {
  std::vector<T> values(array.size());
  twinmem::copy(values.data(), array.data(), values.size());
  return values;
}

/// Owns the only fixture that exists, since all of them together would fill a small GPU.
inline std::shared_ptr<void> current_fixture;

/// Makes a `Fixture` when a contest first runs on it, and destroys the fixture before it. Copies of this
/// object share their fixture.
template <class Fixture>
class OnDemand {
 public:
  template <class... Arguments>
  explicit OnDemand(const Arguments&... arguments)
      : make_([=] { return std::make_shared<Fixture>(arguments...); }) {}

  /// Returns a contender's function that times `work(fixture)`, until the slowest rank has finished.
  template <class Work>
  std::function<void(benchmark::State&)> timed(Work work) const {
    return [*this, work](benchmark::State& state) {
      const std::shared_ptr<Fixture> fixture = get();
      repeat(state, [&] {
        work(*fixture);
        MPI_Barrier(MPI_COMM_WORLD);
      });
    };
  }

 private:
  std::shared_ptr<Fixture> get() const {
    if (made_->expired()) {
      current_fixture.reset();
      manager().trim();
      const std::shared_ptr<Fixture> fixture = make_();
      *made_ = fixture;
      current_fixture = fixture;
    }
    return made_->lock();
  }

  std::function<std::shared_ptr<Fixture>()> make_;
  std::shared_ptr<std::weak_ptr<Fixture>> made_ = std::make_shared<std::weak_ptr<Fixture>>();
};

void add_reduction_contests(int rank, int ranks);
void add_redistribution_contests(int rank, int ranks);

}  // namespace bench
