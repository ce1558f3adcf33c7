#pragma once

#include <span>
#include <vector>

#include "core/runtime.hpp"
#include "exchange/signature.hpp"

namespace twinmem::mpi::detail {

/// Holds the checked arguments of one exchange. `fill` reuses the memory of the previous arguments.
struct Arguments {
  Call call = {};
  StreamRef stream;  ///< is the program's, and may be empty
  std::vector<FieldLayout> layouts;
  std::vector<void*> bases;      ///< has each field's lowest address
  std::vector<Operand> arrays;   ///< has the arrays of all fields, one field after another
  bool all_from_twinmem = true;  ///< every array that has values lies in memory that twinmem knows

  /// Throws for every mistake that this rank can find by itself. `device` is the plan's.
  void fill(std::span<const Field> given, const ExchangeOptions& options, const Pattern& pattern, int device);
  /// Takes the stream of another call with the same fields, depth and operation. Returns false if `fill` is
  /// needed, because the arrays may no longer be what they were.
  bool reuse(const ExchangeOptions& options, int device);

  bool any_on(Side side) const;
  FieldStorage storage() const;
  /// Returns the text that the peers must agree on. Throws `Error` if the pattern cannot do such an exchange.
  std::string signature(const Pattern& pattern) const;

 private:
  void locate_arrays(const FieldSpec& field, int device);
};

}  // namespace twinmem::mpi::detail
