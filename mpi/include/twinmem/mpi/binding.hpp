// Bindings for other languages use these calls, so that a mistake that they find on one rank reaches all.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <exception>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include <twinmem/mpi/migration.hpp>
#include <twinmem/mpi/plan.hpp>
#include <twinmem/mpi/redistribution.hpp>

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

  /// `convert` fills a vector of `Item`, which is `Field`, `Reduction` or `FieldCopy`. If it throws, `call`
  /// gets one item that holds the exception instead.
  template <class Item = Field, class Convert, class Call>
  static auto with_fields(const Convert& convert, const Call& call) {
    std::vector<Item> items;
    std::optional<Item> refused;
    try {
      convert(items);
    } catch (...) {
      refused = item_of<Item>(Field({.refusal = std::current_exception()}));
    }
    return call(refused ? std::span<const Item>(&*refused, 1) : std::span<const Item>(items));
  }

 private:
  template <class Item>
  static Item item_of(const Field& field) {
    if constexpr (std::is_same_v<Item, Reduction>) {
      return Reduction::sum(field);
    } else if constexpr (std::is_same_v<Item, FieldCopy>) {
      return {field, {}};
    } else {
      return field;
    }
  }

  [[noreturn]] static void fail_in_place_of_call(MPI_Comm comm, std::string_view name);
  [[noreturn]] static void fail_in_place_of_call(const Plan& plan, std::string_view name);
  [[noreturn]] static void fail_in_place_of_call(const Migration& migration, std::string_view name);
};

}  // namespace twinmem::mpi::detail
