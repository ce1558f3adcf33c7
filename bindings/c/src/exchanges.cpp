// Implements the C calls that take fields: plain and bound exchanges, allreduces and migrations.
#include <algorithm>
#include <vector>

#include "mpi_arguments.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

void convert_fields(const twinmem_field* given, std::size_t count, std::vector<mpi::Field>& fields,
                    bool lacks_patches = false) {
  mpi::detail::require_field_count(count);
  for (const twinmem_field& field : not_null(given, count, "fields"))
    fields.push_back(field_from(field, "field", fields.size(), lacks_patches));
}

template <class Object>
twinmem_status run_exchange(twinmem_halo_plan plan, const twinmem_field* given, std::size_t count,
                            const twinmem_exchange_options* options, Object** result) {
  return catch_as_status([&] {
    convert_and_exchange(plan, result, [&](std::vector<mpi::Field>& fields) {
      convert_fields(given, count, fields, plan->lacks_patches);
      return exchange_options_from(options);
    });
  });
}

mpi::Bounds bounds_from(const twinmem_bounds& given) {
  return {std::to_array(given.lower), std::to_array(given.upper)};
}

}  // namespace

twinmem_status twinmem_halo_exchange(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                     const twinmem_exchange_options* options) {
  return run_exchange<void>(plan, fields, count, options, nullptr);
}

twinmem_status twinmem_halo_begin(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                  const twinmem_exchange_options* options, twinmem_exchange* exchange) {
  return run_exchange(plan, fields, count, options, exchange);
}

twinmem_status twinmem_halo_progress(twinmem_exchange exchange, int* done) {
  return catch_as_status([&] {
    const bool arrived = exchange == nullptr || exchange->exchange.progress();
    if (done != nullptr) *done = arrived ? 1 : 0;
  });
}

twinmem_status twinmem_halo_end(twinmem_exchange* exchange) {
  return catch_as_status([&] {
    if (const auto object = take_ownership(exchange, "exchange")) object->exchange.end();
  });
}

twinmem_status twinmem_halo_bind(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                 const twinmem_exchange_options* options, twinmem_bound* bound) {
  return run_exchange(plan, fields, count, options, bound);
}

twinmem_status twinmem_bind_allreduce(MPI_Comm comm, void* values, size_t count, twinmem_scalar scalar,
                                      twinmem_reduce reduce, const twinmem_plan_options* options,
                                      twinmem_bound* bound) {
  return catch_as_status([&] {
    create_allreduce(comm, bound, [&] {
      mpi::detail::FieldSpec spec = scalar_spec_from(scalar);
      if (spec.scalar == Scalar::Opaque)
        throw Error("plain bytes cannot be reduced; name their twinmem_scalar");
      spec.data = values;
      spec.components = count;
      return std::tuple(mpi::Field(spec), allreduce_from(number_of(reduce)), plan_options_from(options));
    });
  });
}

// BEGIN GENERATED c_definitions bound

void twinmem_bound_destroy(twinmem_bound* bound) { destroy_handle(bound); }

twinmem_status twinmem_bound_start(twinmem_bound bound, twinmem_stream stream) {
  return catch_as_status([&] { not_null(bound, "bound").exchange.start(stream_from(stream)); });
}

twinmem_status twinmem_bound_finish(twinmem_bound bound, twinmem_stream stream) {
  return catch_as_status([&] { not_null(bound, "bound").exchange.finish(stream_from(stream)); });
}

twinmem_status twinmem_bound_enqueue(twinmem_bound bound, twinmem_stream stream) {
  return catch_as_status([&] { not_null(bound, "bound").exchange.enqueue(stream_from(stream)); });
}

twinmem_status twinmem_bound_check(twinmem_bound bound) {
  return catch_as_status([&] { not_null(bound, "bound").exchange.check(); });
}

// END GENERATED

twinmem_status twinmem_migration_create(MPI_Comm comm, const twinmem_plan_options* options,
                                        twinmem_migration* migration) {
  return catch_as_status(
      [&] { create_migration(comm, migration, [&] { return plan_options_from(options); }); });
}

// BEGIN GENERATED c_definitions migration

void twinmem_migration_destroy(twinmem_migration* migration) { destroy_handle(migration); }

twinmem_status twinmem_migration_explain(twinmem_migration migration, const char** text) {
  return catch_as_status([&] {
    not_null(text, "text") = store_c_string(not_null(migration, "migration").migration->explain());
  });
}

// END GENERATED

twinmem_status twinmem_migration_set_boxes(twinmem_migration migration, const twinmem_space* space,
                                           const twinmem_bounds* mine, size_t count) {
  return catch_as_status([&] {
    const auto [converted, boxes] =
        convert_collectively(migration_from(migration), "Migration::set_boxes", [&] {
          const auto& [axes, bounds, periodic, drops_strays] = not_null(space, "space");
          std::vector<mpi::Bounds> own(count);
          std::ranges::transform(not_null(mine, count, "mine"), own.begin(), bounds_from);
          return std::pair(mpi::ParticleSpace{axes,
                                              bounds_from(bounds),
                                              {periodic[0] != 0, periodic[1] != 0, periodic[2] != 0},
                                              drops_strays != 0},
                           own);
        });
    migration_from(migration).set_boxes(converted, boxes);
  });
}

twinmem_status twinmem_migration_prepare(twinmem_migration migration, const int* ranks, size_t count,
                                         twinmem_stream stream, size_t* new_count) {
  return catch_as_status([&] {
    const std::size_t after = migration_from(migration).prepare(ranks, count, stream_from(stream));
    if (new_count != nullptr) *new_count = after;
  });
}

twinmem_status twinmem_migration_prepare_positions(twinmem_migration migration,
                                                   const twinmem_field* positions, size_t field_count,
                                                   size_t count, twinmem_stream stream, size_t* new_count) {
  return catch_as_status([&] {
    const std::size_t after = Binding::with_fields(
        [&](auto& fields) { convert_fields(positions, field_count, fields); },
        [&](Fields fields) { return migration_from(migration).prepare(fields, count, stream_from(stream)); });
    if (new_count != nullptr) *new_count = after;
  });
}

twinmem_status twinmem_migration_move(twinmem_migration migration, const twinmem_field* fields, size_t count,
                                      twinmem_stream stream) {
  return catch_as_status([&] {
    Binding::with_fields(
        [&](auto& converted) { convert_fields(fields, count, converted); },
        [&](Fields converted) { migration_from(migration).move(converted, stream_from(stream)); });
  });
}
