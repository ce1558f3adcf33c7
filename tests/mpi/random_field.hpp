// A field of random layout on any cut of a domain, and what an exchange should do to it. That is worked out
// value by value from one undivided array, with none of the library's geometry.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "mpi/world.hpp"

namespace twinmem::test {

/// Every rank has the same one. Axes that are ignored have one cell, and no ghosts.
struct CutDomain {
  mpi::Domain domain;
  std::vector<mpi::Patch> all;
  std::vector<mpi::Patch> mine;  ///< but for this
  bool for_halo_plan = false;
};

class RandomField {
 public:
  /// Collective. It draws the same numbers on every rank.
  RandomField(const CutDomain& cut, const mpi::ExchangeOptions& options, bool on_host, std::mt19937& random);

  const mpi::Field& field() const { return field_; }
  void check() const;

 private:
  using Point = std::array<int, 3>;
  using Value = std::int64_t;

  struct Part {
    mpi::Patch patch;
    std::array<std::size_t, 4> strides = {};
    std::vector<Value> before = {};
    std::vector<Value> after = {};
    Array<Value> memory = {};
  };

  unsigned draw_centring(std::mt19937& random);
  void draw_boundaries(std::mt19937& random);
  void lay_out(std::mt19937& random);

  /// Calls `visit(point, component)` for each value, with the domain's indices, which it does not wrap.
  template <class Visit>
  void for_each_value(const mpi::Patch& patch, const Point& margin, const Visit& visit) const;
  std::size_t in_part(const Part& part, const Point& point, std::size_t component) const;
  /// None beyond a wall.
  std::optional<std::size_t> in_domain(const Point& point, std::size_t component) const;
  /// On how many axes it is a ghost; none if the exchange leaves it out.
  std::optional<int> outside(const Part& part, const Point& point) const;

  void expect_copies(std::size_t values);
  Value after_walls(const Part& part, const Point& point, std::size_t component) const;
  void expect_folds(std::size_t values);

  CutDomain cut_;
  mpi::ExchangeOptions options_;
  std::size_t components_;
  Point extra_ = {};
  std::array<std::array<mpi::Boundary, 2>, 3> boundaries_ = {};
  std::size_t form_ = 0;
  std::array<std::size_t, 4> strides_ = {};  // of the last part
  std::vector<Part> parts_;
  mpi::Field field_;
};

}  // namespace twinmem::test
