// What the C handles point to, and the calls on them that the Fortran module shares. Those take functions
// that convert their arguments, since a conversion that fails on one rank must fail the call on all.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <variant>
#include <vector>

#include <twinmem/twinmem_mpi.h>
#include <twinmem/mpi.hpp>
#include <twinmem/mpi/binding.hpp>

#include "crossing.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are C's. Each is allocated before the ranks fill it
// together.
struct twinmem_request_object {
  twinmem::mpi::Request made;
};
struct twinmem_halo_plan_object {
  std::variant<std::monostate, twinmem::mpi::HaloPlan, twinmem::mpi::PatchPlan, twinmem::mpi::IndexPlan> made;
  twinmem::mpi::Plan* plan = nullptr;
  std::vector<twinmem_index_list> lists;  // that `twinmem_index_plan_lists` last gave
};
struct twinmem_exchange_object {
  twinmem::mpi::Exchange made;
};
struct twinmem_bound_object {
  twinmem::mpi::BoundExchange made;
};
struct twinmem_migration_object {
  std::optional<twinmem::mpi::Migration> made;
};
// NOLINTEND(readability-identifier-naming)

namespace twinmem::detail {

using mpi::detail::Binding;
using Fields = std::span<const mpi::Field>;
using Mesh = std::variant<mpi::SendsAndReceives, mpi::SendsOnly, mpi::GhostIds, mpi::SharedIds>;

template <class Kind>
Kind& plan_as(twinmem_halo_plan handle) {
  Kind* const plan = std::get_if<Kind>(&required(handle, "plan").made);
  if (plan == nullptr)
    throw Error("twinmem: this call is for another kind of plan: a grid's, patches' or a mesh's");
  return *plan;
}

inline mpi::Migration& migration_from(twinmem_migration handle) {
  return *required(handle, "migration").made;
}

inline mpi::PlanOptions plan_options_from(const twinmem_plan_options* given) {
  mpi::PlanOptions options;
  if (given == nullptr) return options;
  const int transport = enumerator(given->transport, int{TWINMEM_TRANSPORT_NCCL}, "twinmem_transport");
  if (transport != TWINMEM_TRANSPORT_DEFAULT)
    options.transport = static_cast<twinmem::Transport>(transport - 1);
  if (given->timeout != 0) options.timeout.emplace(given->timeout);
  return options;
}

inline mpi::ExchangeOptions exchange_options_from(const twinmem_exchange_options* given) {
  if (given == nullptr) return {};
  return {given->depth == 0 ? std::nullopt : std::optional(given->depth), stream_from(given->stream),
          enumerator(given->operation, mpi::Operation::SharedSum, "twinmem_operation")};
}

inline mpi::Boundary boundary_from(const twinmem_boundary& given) {
  using mpi::Boundary;
  switch (enumerator(given.rule, Boundary::Rule::Constant, "twinmem_boundary_rule")) {
    case Boundary::Rule::Keep:
      break;
    case Boundary::Rule::Even:
      return Boundary::even();
    case Boundary::Rule::Odd:
      return Boundary::odd(given.value);
    case Boundary::Rule::Nearest:
      return Boundary::nearest();
    case Boundary::Rule::Constant:
      return Boundary::constant(given.value);
  }
  return Boundary::keep();
}

/// `convert` gives the arguments, which `make` takes after the object to fill.
template <class Object, class Convert, class Make>
void create_together(MPI_Comm comm, std::string_view name, Object** handle, const Convert& convert,
                     const Make& make) {
  std::optional<decltype(convert())> arguments;
  std::unique_ptr<Object> object;
  Binding::before(comm, name, [&] {
    required(handle, "result");
    arguments = convert();
    object = std::make_unique<Object>();
  });
  make(*object, *arguments);
  *handle = object.release();
}

/// `convert` gives a tuple of the constructor's arguments after the communicator.
template <class Kind, class Convert>
void create_plan(MPI_Comm comm, std::string_view name, twinmem_halo_plan* handle, const Convert& convert) {
  create_together(comm, name, handle, convert, [&](twinmem_halo_plan_object& object, const auto& arguments) {
    std::apply([&](const auto&... each) { object.plan = &object.made.emplace<Kind>(comm, each...); },
               arguments);
  });
}

/// `convert` gives a `Mesh` and the options.
template <class Convert>
void create_index_plan(MPI_Comm comm, twinmem_halo_plan* handle, const Convert& convert) {
  create_together(comm, "IndexPlan", handle, convert,
                  [&](twinmem_halo_plan_object& object, const auto& arguments) {
                    std::visit(
                        [&](const auto& mesh) {
                          object.plan = &object.made.emplace<mpi::IndexPlan>(comm, mesh, arguments.second);
                        },
                        arguments.first);
                  });
}

/// `convert` gives a field, the reduction and the options.
template <class Convert>
void create_allreduce(MPI_Comm comm, twinmem_bound* handle, const Convert& convert) {
  create_together(comm, "bind_allreduce", handle, convert,
                  [&](twinmem_bound_object& object, const auto& arguments) {
                    const auto& [values, reduce, options] = arguments;
                    object.made = mpi::detail::bind_allreduce(comm, values, reduce, options);
                  });
}

/// `convert` gives the options.
template <class Convert>
void create_migration(MPI_Comm comm, twinmem_migration* handle, const Convert& convert) {
  create_together(
      comm, "Migration", handle, convert,
      [&](twinmem_migration_object& object, const auto& options) { object.made.emplace(comm, options); });
}

/// Returns what `convert` gives. If `convert` throws, the call `name` of the plan or migration fails on every
/// rank.
template <class Owner, class Convert>
auto converted_together(const Owner& owner, std::string_view name, const Convert& convert) {
  decltype(convert()) arguments;
  Binding::before(owner, name, [&] { arguments = convert(); });
  return arguments;
}

/// `convert` fills a vector of fields, and gives the options. `Object` is `void` for a whole exchange.
template <class Object, class Convert>
void exchange_for_c(twinmem_halo_plan handle, Object** result, const Convert& convert) {
  mpi::Plan& plan = *required(handle, "plan").plan;
  mpi::ExchangeOptions options;
  if constexpr (std::is_void_v<Object>) {
    Binding::with_fields([&](auto& fields) { options = convert(fields); },
                         [&](Fields fields) { plan.exchange(fields, options); });
  } else {
    std::unique_ptr<Object> object;
    const auto prepare = [&](auto& fields) {
      required(result, "result");
      object = std::make_unique<Object>();
      options = convert(fields);
    };
    auto made = Binding::with_fields(prepare, [&](Fields fields) {
      if constexpr (std::is_same_v<Object, twinmem_bound_object>) {
        return plan.bind(fields, options);
      } else {
        return plan.begin(fields, options);
      }
    });
    object->made = std::move(made);
    *result = object.release();
  }
}

/// Takes the object from the caller's handle.
template <class Object>
std::unique_ptr<Object> taken(Object** handle, std::string_view name) {
  return std::unique_ptr<Object>(std::exchange(required(handle, name), nullptr));
}

}  // namespace twinmem::detail
