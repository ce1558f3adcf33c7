// Defines the objects behind the MPI handles, and the collective calls that C and Fortran share. Each such
// call takes a function that converts its arguments, because a conversion that fails on one rank must fail
// the call on every rank.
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

#include "mpi_enumerations.hpp"

// Each object is allocated empty before the collective call that fills it, so that no rank can run out of
// memory after the others have succeeded. NOLINTBEGIN(readability-identifier-naming): the names are C's
struct twinmem_request_object {
  twinmem::mpi::Request request;
};
struct twinmem_halo_plan_object {
  std::variant<std::monostate, twinmem::mpi::HaloPlan, twinmem::mpi::PatchPlan, twinmem::mpi::IndexPlan> plan;
  twinmem::mpi::Plan* base = nullptr;  ///< Points to the object in `plan`.
  /// Holds the lists that `twinmem_index_plan_lists` last returned.
  std::vector<twinmem_index_list> lists;
  bool lacks_patches = false;  ///< Says that the plan is a `PatchPlan` in which this rank has no patches.
  bool has_ids = false;        ///< Says that the plan is an `IndexPlan` whose mesh was given by global ids.

  std::string explain() const { return base->explain(); }
  /// Tests a `HaloPlan` or a `PatchPlan`, and throws `Error` for an `IndexPlan`.
  void self_test();
};
struct twinmem_exchange_object {
  twinmem::mpi::Exchange exchange;
};
struct twinmem_bound_object {
  twinmem::mpi::BoundExchange exchange;
};
struct twinmem_redistribution_object {
  std::optional<twinmem::mpi::Redistribution> redistribution;
  // The fields of an end at which this rank has no patches are not converted, since they may be anything.
  bool has_sources = false;
  bool has_targets = false;
};
struct twinmem_migration_object {
  std::optional<twinmem::mpi::Migration> migration;
};
// NOLINTEND(readability-identifier-naming)

namespace twinmem::detail {

using mpi::detail::Binding;
using Fields = std::span<const mpi::Field>;
using Reductions = std::span<const mpi::Reduction>;
using FieldCopies = std::span<const mpi::FieldCopy>;
using Mesh = std::variant<mpi::SendsAndReceives, mpi::SendsOnly, mpi::GhostIds, mpi::SharedIds>;

inline bool has_ids(const Mesh& mesh) {
  return std::holds_alternative<mpi::GhostIds>(mesh) || std::holds_alternative<mpi::SharedIds>(mesh);
}

template <class Kind>
Kind& plan_as(twinmem_halo_plan handle) {
  Kind* const plan = std::get_if<Kind>(&not_null(handle, "plan").plan);
  if (plan == nullptr)
    throw Error("twinmem: this call is for another kind of plan: a grid's, patches' or a mesh's");
  return *plan;
}

inline mpi::Migration& migration_from(twinmem_migration handle) {
  return *not_null(handle, "migration").migration;
}

inline mpi::PlanOptions plan_options_from(const twinmem_plan_options* given) {
  mpi::PlanOptions options;
  if (given == nullptr) return options;
  options.transport = from_c(given->transport);
  if (given->timeout != 0) options.timeout.emplace(given->timeout);
  return options;
}

inline mpi::ExchangeOptions exchange_options_from(const twinmem_exchange_options* given) {
  if (given == nullptr) return {};
  return {given->depth == 0 ? std::nullopt : std::optional(given->depth),
          stream_from(given->stream),
          from_c(given->operation),
          {given->skipped_axes[0] == 0, given->skipped_axes[1] == 0, given->skipped_axes[2] == 0}};
}

/// Converts the `twinmem_reduce` of an allreduce.
inline mpi::Reduce allreduce_from(int reduce) {
  if (reduce == TWINMEM_DOT)
    throw Error("twinmem: an allreduce has no TWINMEM_DOT; use twinmem_halo_bind_reduce");
  return from_number<twinmem_reduce>(reduce);
}

/// Returns the reduction that the `twinmem_reduce` `reduce` names. Only a dot product uses `second`, and only
/// a minimum or a maximum uses `where`.
inline mpi::Reduction reduction_from(int reduce, mpi::Field first, mpi::Field second,
                                     mpi::FieldIndex* where) {
  if (reduce == TWINMEM_DOT) return mpi::Reduction::dot(std::move(first), std::move(second));
  const mpi::Reduce kind = from_number<twinmem_reduce>(reduce);
  if (kind == mpi::Reduce::Sum) return mpi::Reduction::sum(std::move(first));
  return (kind == mpi::Reduce::Min ? mpi::Reduction::min : mpi::Reduction::max)(std::move(first), where);
}

inline mpi::Boundary boundary_from(const twinmem_boundary& given) {
  using mpi::Boundary;
  switch (from_c(given.rule)) {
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

/// Runs the collective constructor `name`. `convert()` returns the arguments, and `make(object, arguments)`
/// fills the new object.
template <class Object, class Convert, class Make>
void create_collectively(MPI_Comm comm, std::string_view name, Object** handle, const Convert& convert,
                         const Make& make) {
  std::optional<decltype(convert())> arguments;
  std::unique_ptr<Object> object;
  Binding::before(comm, name, [&] {
    not_null(handle, "result");
    arguments = convert();
    object = std::make_unique<Object>();
  });
  make(*object, *arguments);
  *handle = object.release();
}

/// Creates a `HaloPlan`. `convert()` returns a tuple of the arguments that follow the communicator.
template <class Convert>
void create_halo_plan(MPI_Comm comm, twinmem_halo_plan* handle, const Convert& convert) {
  create_collectively(
      comm, "HaloPlan", handle, convert, [&](twinmem_halo_plan_object& object, const auto& arguments) {
        std::apply(
            [&](const auto&... each) { object.base = &object.plan.emplace<mpi::HaloPlan>(comm, each...); },
            arguments);
      });
}

/// Creates a `PatchPlan`. `convert()` returns a tuple of the `Domain`, the patches and the `PlanOptions`.
template <class Convert>
void create_patch_plan(MPI_Comm comm, twinmem_halo_plan* handle, const Convert& convert) {
  create_collectively(comm, "PatchPlan", handle, convert,
                      [&](twinmem_halo_plan_object& object, const auto& arguments) {
                        const auto& [domain, patches, options] = arguments;
                        object.base = &object.plan.emplace<mpi::PatchPlan>(comm, domain, patches, options);
                        object.lacks_patches = patches.empty();
                      });
}

/// Creates an `IndexPlan`. `convert()` returns a pair of a `Mesh` and the `PlanOptions`.
template <class Convert>
void create_index_plan(MPI_Comm comm, twinmem_halo_plan* handle, const Convert& convert) {
  create_collectively(
      comm, "IndexPlan", handle, convert, [&](twinmem_halo_plan_object& object, const auto& arguments) {
        std::visit(
            [&](const auto& mesh) {
              object.base = &object.plan.emplace<mpi::IndexPlan>(comm, mesh, arguments.second);
            },
            arguments.first);
        object.has_ids = has_ids(arguments.first);
      });
}

/// Binds an allreduce. `convert()` returns a tuple of a `Field`, the `Reduce` and the `PlanOptions`.
template <class Convert>
void create_allreduce(MPI_Comm comm, twinmem_bound* handle, const Convert& convert) {
  create_collectively(comm, "bind_allreduce", handle, convert,
                      [&](twinmem_bound_object& object, const auto& arguments) {
                        const auto& [values, reduce, options] = arguments;
                        object.exchange = mpi::detail::bind_allreduce(comm, values, reduce, options);
                      });
}

/// Creates a `Redistribution`. `convert()` returns a tuple of the `Domain`, both `Layout`s and the
/// `PlanOptions`.
template <class Convert>
void create_redistribution(MPI_Comm comm, twinmem_redistribution* handle, const Convert& convert) {
  create_collectively(comm, "Redistribution", handle, convert,
                      [&](twinmem_redistribution_object& object, const auto& arguments) {
                        const auto& [domain, from, to, options] = arguments;
                        object.redistribution.emplace(comm, domain, from, to, options);
                        object.has_sources = !from.patches.empty();
                        object.has_targets = !to.patches.empty();
                      });
}

/// Creates a `Migration`. `convert()` returns the `PlanOptions`.
template <class Convert>
void create_migration(MPI_Comm comm, twinmem_migration* handle, const Convert& convert) {
  create_collectively(comm, "Migration", handle, convert,
                      [&](twinmem_migration_object& object, const auto& options) {
                        object.migration.emplace(comm, options);
                      });
}

/// Returns the result of `convert()`. If `convert` throws, the call `name` of the plan or migration fails on
/// every rank.
template <class Owner, class Convert>
auto convert_collectively(const Owner& owner, std::string_view name, const Convert& convert) {
  decltype(convert()) arguments;
  Binding::before(owner, name, [&] { arguments = convert(); });
  return arguments;
}

/// Rebuilds a `PatchPlan`. `convert()` returns the patches.
template <class Convert>
void rebuild_patch_plan(twinmem_halo_plan handle, const Convert& convert) {
  auto& plan = plan_as<mpi::PatchPlan>(handle);
  const std::vector<mpi::Patch> patches = convert_collectively(plan, "PatchPlan", convert);
  plan.rebuild(patches);
  handle->lacks_patches = patches.empty();
}

/// Rebuilds an `IndexPlan`. `convert()` returns the `Mesh`.
template <class Convert>
void rebuild_index_plan(twinmem_halo_plan handle, const Convert& convert) {
  auto& plan = plan_as<mpi::IndexPlan>(handle);
  const Mesh mesh = convert_collectively(plan, "IndexPlan", convert);
  std::visit([&](const auto& form) { plan.rebuild(form); }, mesh);
  handle->has_ids = has_ids(mesh);
}

/// Stores the exchange that `call(items)` returns in a new object. `convert(items)` fills a vector of `Item`,
/// as for `Binding::with_fields`.
template <class Item, class Object, class Convert, class Call>
void create_exchange(Object** result, const Convert& convert, const Call& call) {
  std::unique_ptr<Object> object;
  const auto prepare = [&](std::vector<Item>& items) {
    not_null(result, "result");
    object = std::make_unique<Object>();
    convert(items);
  };
  auto exchange = Binding::with_fields<Item>(prepare, call);
  object->exchange = std::move(exchange);
  *result = object.release();
}

/// Calls `Plan::exchange` if `Object` is `void`, and otherwise `Plan::begin` or `Plan::bind`, whichever makes
/// an `Object`. `convert(fields)` fills a vector of fields, and returns the `ExchangeOptions`.
template <class Object, class Convert>
void convert_and_exchange(twinmem_halo_plan handle, Object** result, const Convert& convert) {
  mpi::Plan& plan = *not_null(handle, "plan").base;
  mpi::ExchangeOptions options;
  const auto prepare = [&](auto& fields) { options = convert(fields); };
  if constexpr (std::is_void_v<Object>) {
    Binding::with_fields(prepare, [&](Fields fields) { plan.exchange(fields, options); });
  } else if constexpr (std::is_same_v<Object, twinmem_bound_object>) {
    create_exchange<mpi::Field>(result, prepare, [&](Fields fields) { return plan.bind(fields, options); });
  } else {
    create_exchange<mpi::Field>(result, prepare, [&](Fields fields) { return plan.begin(fields, options); });
  }
}

/// Moves the object out of the caller's handle, and sets the handle to null.
template <class Object>
std::unique_ptr<Object> take_ownership(Object** handle, std::string_view name) {
  return std::unique_ptr<Object>(std::exchange(not_null(handle, name), nullptr));
}

}  // namespace twinmem::detail
