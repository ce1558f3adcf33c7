// Makes the same random calls on twinmem's DualView and on Kokkos's, and compares the values that they read.
#pragma once

#include <array>
#include <cstddef>
#include <random>
#include <utility>
#include <vector>

#include "fixture.hpp"

namespace twinmem::test {

/// Names the sides as `sync_host` and `view_device` do.
struct SidesByName {
  static auto view(const auto& dual, Side side, bool /*variant*/) {
    using Any = Kokkos::View<int*, Kokkos::AnonymousSpace>;
    return side == Side::Host ? Any(dual.view_host()) : Any(dual.view_device());
  }
  static void modify(auto& dual, Side side, bool /*variant*/) {
    side == Side::Host ? dual.modify_host() : dual.modify_device();
  }
  static void sync(auto& dual, Side side, bool /*variant*/) {
    side == Side::Host ? dual.sync_host() : dual.sync_device();
  }
};

/// Runs a program that is right on a GPU: it syncs a side before it reads it or writes part of it. The values
/// are 0 to 2, so that a write often repeats an older value. `Sides` may spell each call in two ways.
template <class Dual, class Sides>
class RandomCalls {
 public:
  explicit RandomCalls(unsigned seed) : random_(seed) {}

  /// Everything that the program read.
  std::vector<Values> run() {
    for (int step = 0; step < 40; ++step) {
      const std::size_t which = below(2);
      make_call(duals_[which], duals_[1 - which], below(2) == 0 ? Side::Host : Side::Device);
    }
    for (Dual& dual : duals_) {
      for (const Side side : {Side::Host, Side::Device}) read(dual, side);
    }
    return seen_;
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  bool variant() { return below(2) == 0; }

  void make_call(Dual& dual, Dual& other, Side side) {
    switch (below(8)) {
      case 0:
        read(dual, side);
        break;
      case 1:
        Sides::sync(dual, side, variant());
        write(dual, side, 1);
        break;
      case 2:
        dual.clear_sync_state();
        write(dual, side, dual.extent(0));
        break;
      case 3: {
        Sides::sync(dual, side, variant());
        Dual part = Kokkos::subview(dual, std::pair(below(dual.extent(0)), dual.extent(0)));
        write(part, side, part.extent(0));
        break;
      }
      case 4:
        Kokkos::resize(dual, dual.extent(0) + 1 + below(2));
        break;
      case 5:
        if (dual.extent(0) > 1) dual.resize(dual.extent(0) - 1);
        break;
      case 6:
        Kokkos::realloc(dual, 1 + below(3));
        Sides::modify(dual, Side::Device, variant());  // Kokkos may zero only the device
        break;
      default:
        dual.realloc(other.extent(0));
        Kokkos::deep_copy(dual, other);
    }
  }

  void write(Dual& dual, Side side, std::size_t count) {
    Values values(count);
    for (int& value : values) value = static_cast<int>(below(3));
    int* const data = Sides::view(dual, side, variant()).data();
    const Kokkos::View<int*, Kokkos::HostSpace> from(values.data(), count);
    // NOLINTNEXTLINE(bugprone-branch-clone): the two spaces differ with CUDA
    side == Side::Host ? Kokkos::deep_copy(Kokkos::View<int*, Kokkos::HostSpace>(data, count), from)
                       : Kokkos::deep_copy(Kokkos::View<int*, KernelSpace>(data, count), from);
    Sides::modify(dual, side, variant());
  }

  void read(Dual& dual, Side side) {
    Sides::sync(dual, side, variant());
    int* const data = Sides::view(dual, side, variant()).data();
    seen_.push_back(side == Side::Host ? Values(data, data + dual.extent(0))
                                       : values_of(Kokkos::View<int*, KernelSpace>(data, dual.extent(0))));
  }

  std::mt19937 random_;
  std::array<Dual, 2> duals_ = {Dual("a", 3), Dual("b", 2)};
  std::vector<Values> seen_;
};

template <class Sides>
void compare_random_calls() {
  for (unsigned seed = 0; seed < 100; ++seed) {
    ASSERT_EQ((RandomCalls<kokkos::DualView<int*>, Sides>(seed).run()),
              (RandomCalls<Kokkos::DualView<int*>, Sides>(seed).run()))
        << "seed " << seed;
  }
}

}  // namespace twinmem::test
