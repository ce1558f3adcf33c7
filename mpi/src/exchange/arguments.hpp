#pragma once

#include <span>
#include <vector>

#include "pattern/pattern.hpp"
#include "services/access.hpp"
#include "services/streams.hpp"

namespace twinmem::mpi::detail {

/// What a user has passed to one exchange, checked. A plan keeps one and fills it anew, so as not to
/// allocate.
struct Arguments {
  Call call = {};
  StreamRef stream;  ///< the user's; may be none
  std::vector<FieldLayout> layouts;
  std::vector<void*> bases;     ///< of each field
  std::vector<Operand> arrays;  ///< of all fields, one after another

  /// Throws for all that this rank can tell is wrong by itself. `device` is the plan's.
  void fill(std::span<const Field> given, const ExchangeOptions& options, const Pattern& pattern, int device);

  bool any_on(Side side) const;
  /// What peers must agree on. Throws if the pattern cannot do this.
  std::string terms(Pattern& pattern) const;

 private:
  void locate_arrays(const FieldSpec& field, int device);
};

}  // namespace twinmem::mpi::detail
