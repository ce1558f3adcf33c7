#pragma once

#include <bitset>
#include <memory>
#include <span>
#include <vector>

#include "core/runtime.hpp"
#include "exchange/signature.hpp"

namespace twinmem::mpi::detail {

/// This many fields leave room in a launch's addresses for the peers' buffers.
inline constexpr std::size_t max_fields = 400;

/// Lists the fields of one call.
struct FieldList {
  std::span<const Field> fields;
  FieldRoles roles = {};
  std::shared_ptr<ScratchMemory> own_memory = {};  ///< holds a field that twinmem has added to the program's
};

/// Throws the error of a language binding that could not convert a call's arguments, if `field` holds one.
void throw_if_refused(const Field& field);

/// Returns true if `given` describes the same arrays in the same way. A program may make its list of patches
/// anew for each call, so lists are compared by their contents.
bool is_same_field(const FieldSpec& known, const Field& given);

/// Holds the checked arguments of one exchange. `fill` reuses the memory of the previous arguments.
struct Arguments {
  Call call = {};
  StreamRef stream;  ///< is the program's, and may be empty
  std::vector<FieldLayout> layouts;
  std::vector<void*> bases;      ///< has each field's lowest address
  std::vector<Operand> arrays;   ///< has the arrays of all fields, one field after another
  std::size_t input_arrays = 0;  ///< counts the arrays of the call's `FieldRoles::inputs`
  std::shared_ptr<ScratchMemory> own_memory;
  bool all_from_twinmem = true;  ///< every array that has values lies in memory that twinmem knows

  /// Throws for every mistake that this rank can find in a single field. `device` is the plan's.
  void fill(const FieldList& given, const ExchangeOptions& options, const Pattern& pattern, int device);
  /// Throws for the mistakes that involve several fields or the pattern's geometry.
  void check_fields(const Pattern& pattern) const { pattern.check_fields(call, layouts, bases); }
  /// Takes the stream of another call with the same fields, depth and operation. Returns false if `fill` is
  /// needed, because the arrays may no longer be what they were.
  bool reuse(const ExchangeOptions& options, int device);

  /// Returns a bit for each field, which is set if kernels read and write it.
  std::bitset<max_fields> on_device() const;
  bool any_on(Side side) const;
  FieldStorage storage() const;
  /// Returns the text that the peers must agree on. Throws `Error` if the pattern cannot do such an exchange.
  std::string signature(const Pattern& pattern) const;
  std::string types_signature(const Pattern& pattern) const { return pattern.types_signature(call, layouts); }

 private:
  void locate_arrays(const FieldSpec& field, int device);
  void prefer_device();
};

}  // namespace twinmem::mpi::detail
