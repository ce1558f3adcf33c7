#pragma once

#include <mpi.h>

#include <random>
#include <string>
#include <vector>

namespace twinmem::test {

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  /// Both ends are included.
  int between(int least, int most) {
    return least + static_cast<int>(engine_() % static_cast<unsigned>(most - least + 1));
  }
  bool one_in(int odds) { return between(1, odds) == 1; }
  std::mt19937& engine() { return engine_; }

 private:
  std::mt19937 engine_;
};

/// Makes random datatypes from every constructor, and frees them when it ends. No byte of a datatype, or of
/// any number of its elements, occurs twice, so it is valid as a receive type.
class RandomTypes {
 public:
  RandomTypes() = default;
  RandomTypes(const RandomTypes&) = delete;
  RandomTypes& operator=(const RandomTypes&) = delete;
  ~RandomTypes();

  /// Datatypes with the same `signature` seed have the same type signature. `layout` decides their gaps,
  /// strides and order.
  MPI_Datatype make(unsigned signature, unsigned layout);
  /// Makes such a datatype that is not empty, starts at its address, and has a positive extent.
  MPI_Datatype make_ordinary(unsigned signature, unsigned layout);
  /// Commits a datatype, and frees it later.
  MPI_Datatype keep(MPI_Datatype type);

  /// Lists the constructors' calls, for the message of a failure.
  const std::string& description() const { return description_; }

 private:
  class Maker;

  std::vector<MPI_Datatype> types_;
  std::string description_;
};

/// Gives the displacements of the first byte of `count` elements, and of the byte after their last.
std::pair<MPI_Aint, MPI_Aint> true_bounds(MPI_Datatype type, int count);
int size_of(MPI_Datatype type);
MPI_Aint extent_of(MPI_Datatype type);

}  // namespace twinmem::test
