// What an array's descriptor can be trusted to say.
#pragma once

#include <ISO_Fortran_binding.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace twinmem::fortran {

/// As `c_facts` in the module: what gfortran knows of an array, and leaves out of its C descriptor. Other
/// compilers' descriptors say all, and their `span` is zero.
struct Facts {
  std::ptrdiff_t last_extent;  ///< as Fortran's `shape` gives it, which is -1 for an assumed size
  std::size_t span;            ///< bytes from one element to the next, before any section's stride
};

enum class Verdict : std::uint8_t {
  Sound,
  Empty,
  EmptyOrAssumedSize,  ///< gfortran describes `u(6:4)` exactly as it does an assumed-size array that starts
                       ///< at `u(6)`
  AssumedSize,
  Polymorphic,
  ComponentSection
};

Verdict judge(const CFI_cdesc_t& array, const Facts& facts);

/// Where an array's first element is on a side, or its own address for `TWINMEM_IN_PLACE`. Null if it is
/// empty. Throws `InvalidPointer` if it has no such side, since memory outside the registry could be a
/// temporary that has gone.
void* address_on(int side, const void* first, bool empty);

/// Why such an array cannot be taken, and what to pass instead.
std::string_view objection_to(Verdict verdict);

}  // namespace twinmem::fortran
