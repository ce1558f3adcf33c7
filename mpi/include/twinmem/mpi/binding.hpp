// Bindings for other languages use these calls, so that a mistake that they find on one rank reaches all.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <exception>
#include <span>
#include <string_view>
#include <vector>

#include <twinmem/mpi/migration.hpp>
#include <twinmem/mpi/plan.hpp>

namespace twinmem::mpi::detail {

/// Throws `Error` if one exchange cannot take that many fields.
TWINMEM_EXPORT void require_field_count(std::size_t count);

/// Each call takes `convert`, which prepares this rank's arguments for the collective call that follows.
struct TWINMEM_EXPORT Binding {
  /// If `convert` throws, this takes the place of the call `name`, and all ranks throw. `owner` is the
  /// communicator that a constructor is given, or else the plan or migration whose call follows.
  template <class Owner, class Convert>
  static void before(const Owner& owner, std::string_view name, const Convert& convert) {
    try {
      convert();
    } catch (...) {
      fail_in_place_of_call(owner, name);
    }
  }

  /// `convert` fills a vector of fields. If it throws, `call` gets a field that holds the exception instead.
  template <class Convert, class Call>
  static auto with_fields(const Convert& convert, const Call& call) {
    std::vector<Field> fields;
    Field refused;
    try {
      convert(fields);
    } catch (...) {
      refused = Field({.refusal = std::current_exception()});
    }
    return call(refused.spec().refusal ? std::span<const Field>(&refused, 1)
                                       : std::span<const Field>(fields));
  }

 private:
  [[noreturn]] static void fail_in_place_of_call(MPI_Comm comm, std::string_view name);
  [[noreturn]] static void fail_in_place_of_call(const Plan& plan, std::string_view name);
  [[noreturn]] static void fail_in_place_of_call(const Migration& migration, std::string_view name);
};

}  // namespace twinmem::mpi::detail
