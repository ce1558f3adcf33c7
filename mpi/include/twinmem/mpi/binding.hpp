// What bindings for other languages need, so that a mistake that they find on one rank reaches all.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <exception>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include <twinmem/mpi/migration.hpp>
#include <twinmem/mpi/plan.hpp>

namespace twinmem::mpi::detail {

/// Throws `Error` if one exchange cannot take that many.
TWINMEM_EXPORT void require_field_count(std::size_t count);

/// Each call takes `convert`, which prepares this rank's arguments for the collective call that follows.
struct TWINMEM_EXPORT Binding {
  /// Before a constructor. If `convert` throws, this takes the constructor's place, and all ranks throw.
  template <class Convert>
  static void before_making(MPI_Comm comm, std::string_view name, const Convert& convert) {
    try {
      convert();
    } catch (...) {
      fail_to_make(comm, name);
    }
  }

  /// Before a call with no fields. Collective; if `convert` throws on any rank, all throw.
  static void before(const Plan& plan, std::string_view name, const std::function<void()>& convert);
  static void before(const Migration& migration, std::string_view name, const std::function<void()>& convert);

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
  [[noreturn]] static void fail_to_make(MPI_Comm comm, std::string_view name);
};

}  // namespace twinmem::mpi::detail
