/** \file
 * The C interface of twinmem::mpi. The address says the side: pass twinmem_device_ptr(u) to work on the
 * device, and u to work on the host.
 *
 * A call that finishes a request or an exchange, or destroys a plan, frees it and sets the handle to NULL,
 * even if it fails. Given a NULL handle, it does nothing. */
#ifndef TWINMEM_TWINMEM_MPI_H
#define TWINMEM_TWINMEM_MPI_H

#include <mpi.h>
#include <stdint.h>

#include <twinmem/twinmem.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming): this is C */

/** As \ref twinmem::mpi::select_device, which is collective. `device` may be NULL. */
twinmem_status twinmem_select_device(MPI_Comm comm, int* device);
/** Every rank's report in one. Collective. */
twinmem_status twinmem_ranks_report(MPI_Comm comm, twinmem_format format, const char** text);

/** A \ref twinmem::mpi::Request. */
typedef struct twinmem_request_object* twinmem_request;
/** A \ref twinmem::mpi::Plan on a grid, on patches, or on a mesh. */
typedef struct twinmem_halo_plan_object* twinmem_halo_plan;
/** A \ref twinmem::mpi::Exchange. */
typedef struct twinmem_exchange_object* twinmem_exchange;

/** As \ref twinmem::mpi::isend. */
twinmem_status twinmem_isend(const void* buffer, size_t count, MPI_Datatype type, int to, int tag,
                             MPI_Comm comm, twinmem_stream stream, twinmem_request* request);
/** As \ref twinmem::mpi::irecv. */
twinmem_status twinmem_irecv(void* buffer, size_t count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                             twinmem_stream stream, twinmem_request* request);
/** As \ref twinmem::mpi::Request::wait, which blocks. `status` may be MPI_STATUS_IGNORE. */
twinmem_status twinmem_request_wait(twinmem_request* request, MPI_Status* status);
/** As twinmem_request_wait, if MPI has finished. */
twinmem_status twinmem_request_test(twinmem_request* request, int* done, MPI_Status* status);

/** As \ref twinmem::mpi::Grid. Axis i is dimension i of the communicator; further axes are ignored. */
typedef struct twinmem_grid {
  int cells[3];
  int ghost[3];
  int faces_only; /**< if zero, edges and corners too */
} twinmem_grid;

/** What an element is made of. Only the reverse operations, sums, positions and some boundaries need to
 * know. */
typedef enum twinmem_scalar {
  TWINMEM_BYTES,
  TWINMEM_FLOAT,
  TWINMEM_DOUBLE,
  TWINMEM_INT32,
  TWINMEM_INT64,
  TWINMEM_UINT32,
  TWINMEM_UINT64,
  TWINMEM_COMPLEX_FLOAT, /**< a real and an imaginary part, as in float _Complex */
  TWINMEM_COMPLEX_DOUBLE
} twinmem_scalar;
/** As \ref twinmem::mpi::Centring. */
typedef enum twinmem_centring {
  TWINMEM_CELL,
  TWINMEM_FACE_X,
  TWINMEM_FACE_Y,
  TWINMEM_EDGE_Z,
  TWINMEM_FACE_Z,
  TWINMEM_EDGE_Y,
  TWINMEM_EDGE_X,
  TWINMEM_VERTEX
} twinmem_centring;
/** As \ref twinmem::mpi::ComponentAxis. */
typedef enum twinmem_component_axis {
  TWINMEM_COMPONENTS_FIRST,
  TWINMEM_COMPONENTS_LAST
} twinmem_component_axis;

/** The functions of \ref twinmem::mpi::Boundary. */
typedef enum twinmem_boundary_rule {
  TWINMEM_KEEP,
  TWINMEM_EVEN,
  TWINMEM_ODD,
  TWINMEM_NEAREST,
  TWINMEM_CONSTANT
} twinmem_boundary_rule;
/** As \ref twinmem::mpi::Boundary. */
typedef struct twinmem_boundary {
  twinmem_boundary_rule rule;
  double value; /**< what TWINMEM_ODD mirrors about, or the constant */
} twinmem_boundary;

/** As \ref twinmem::mpi::Field. It needs `data` and `element_bytes`. With the rest zero: a dense array of
 * cells + 2 * ghost, axis 0 fastest. */
typedef struct twinmem_field {
  void* data;
  size_t element_bytes;
  twinmem_scalar scalar;
  twinmem_centring centring;
  size_t components;
  twinmem_component_axis component_axis;
  size_t pitch;      /**< bytes from one row to the next */
  size_t strides[4]; /**< in elements, for the axes and then the components */
  twinmem_boundary boundaries[3][2];
  void* const* patches;
  size_t patch_count;
} twinmem_field;

/** As \ref twinmem::mpi::Operation. */
typedef enum twinmem_operation {
  TWINMEM_FORWARD,
  TWINMEM_REVERSE_SUM,
  TWINMEM_REVERSE_MIN,
  TWINMEM_REVERSE_MAX,
  TWINMEM_SHARED_SUM
} twinmem_operation;

/** As \ref twinmem::mpi::ExchangeOptions. */
typedef struct twinmem_exchange_options {
  int depth; /**< zero is every ghost layer */
  twinmem_stream stream;
  twinmem_operation operation;
} twinmem_exchange_options;

/** As \ref twinmem::Transport. The default is the setting's. */
typedef enum twinmem_transport {
  TWINMEM_TRANSPORT_DEFAULT,
  TWINMEM_TRANSPORT_AUTO,
  TWINMEM_TRANSPORT_STAGED,
  TWINMEM_TRANSPORT_DIRECT,
  TWINMEM_TRANSPORT_IPC,
  TWINMEM_TRANSPORT_NCCL
} twinmem_transport;

/** As \ref twinmem::mpi::PlanOptions. */
typedef struct twinmem_plan_options {
  twinmem_transport transport;
  double timeout; /**< seconds that an exchange waits for a peer; by default for ever */
} twinmem_plan_options;

/** Makes a \ref twinmem::mpi::HaloPlan. Collective; it fails on every rank or on none. */
twinmem_status twinmem_halo_plan_create(MPI_Comm cartesian, const twinmem_grid* grid,
                                        const twinmem_plan_options* options, twinmem_halo_plan* plan);
/** For any communicator: the lower and the upper neighbour on each of `axes` axes, or MPI_PROC_NULL. */
twinmem_status twinmem_halo_plan_create_with_neighbours(MPI_Comm comm, const twinmem_grid* grid,
                                                        const int* neighbours, int axes,
                                                        const twinmem_plan_options* options,
                                                        twinmem_halo_plan* plan);
/** For any plan. It never waits for a peer. */
void twinmem_halo_plan_destroy(twinmem_halo_plan* plan);
/** As \ref twinmem::mpi::Plan::explain. */
twinmem_status twinmem_halo_plan_explain(twinmem_halo_plan plan, const char** text);
/** As \ref twinmem::mpi::HaloPlan::self_test, which is collective. For a grid or patches. */
twinmem_status twinmem_halo_plan_self_test(twinmem_halo_plan plan);
/** As \ref twinmem::mpi::HaloPlan::interior. A `depth` of zero is a radius of zero. */
twinmem_status twinmem_halo_plan_interior(twinmem_halo_plan plan, int depth, twinmem_box* interior);
/** As \ref twinmem::mpi::HaloPlan::shell, which gives up to six boxes. */
twinmem_status twinmem_halo_plan_shell(twinmem_halo_plan plan, int depth, twinmem_box shell[6],
                                       size_t* count);

/** As \ref twinmem::mpi::Domain. */
typedef struct twinmem_domain {
  int axes;
  int cells[3];
  int ghost[3];
  int periodic[3];
  int faces_only;
} twinmem_domain;
/** As \ref twinmem::mpi::Patch. */
typedef struct twinmem_patch {
  int first[3];
  int cells[3];
} twinmem_patch;

/** Makes a \ref twinmem::mpi::PatchPlan. Collective; it fails on every rank or on none. */
twinmem_status twinmem_patch_plan_create(MPI_Comm comm, const twinmem_domain* domain,
                                         const twinmem_patch* mine, size_t count,
                                         const twinmem_plan_options* options, twinmem_halo_plan* plan);
/** As \ref twinmem::mpi::PatchPlan::rebuild, which is collective. */
twinmem_status twinmem_patch_plan_rebuild(twinmem_halo_plan plan, const twinmem_patch* mine, size_t count);
/** As \ref twinmem::mpi::PatchPlan::interior. */
twinmem_status twinmem_patch_plan_interior(twinmem_halo_plan plan, size_t patch, int depth,
                                           twinmem_box* interior);
/** As \ref twinmem::mpi::PatchPlan::shell, which gives up to six boxes. */
twinmem_status twinmem_patch_plan_shell(twinmem_halo_plan plan, size_t patch, int depth, twinmem_box shell[6],
                                        size_t* count);

/** As \ref twinmem::mpi::IndexList. */
typedef struct twinmem_index_list {
  int rank;
  const int32_t* indices;
  size_t count;
} twinmem_index_list;
/** The ways to describe a mesh. Each names the members of twinmem_mesh that it uses. */
typedef enum twinmem_mesh_form {
  TWINMEM_SENDS_AND_RECEIVES, /**< size, sends, receives */
  TWINMEM_SENDS_ONLY,         /**< owned, sends */
  TWINMEM_GHOST_IDS,          /**< size, ids, owned */
  TWINMEM_SHARED_IDS          /* size, ids */
} twinmem_mesh_form;
/** As \ref twinmem::mpi::SendsAndReceives, \ref twinmem::mpi::SendsOnly, \ref twinmem::mpi::GhostIds or \ref
 * twinmem::mpi::SharedIds, by its `form`. */
typedef struct twinmem_mesh {
  twinmem_mesh_form form;
  size_t size;
  size_t owned;
  const int64_t* ids;
  const twinmem_index_list* sends;
  size_t send_count;
  const twinmem_index_list* receives;
  size_t receive_count;
} twinmem_mesh;

/** Makes a \ref twinmem::mpi::IndexPlan. Collective; it fails on every rank or on none. */
twinmem_status twinmem_index_plan_create(MPI_Comm comm, const twinmem_mesh* mesh,
                                         const twinmem_plan_options* options, twinmem_halo_plan* plan);
/** As \ref twinmem::mpi::IndexPlan::rebuild, which is collective. */
twinmem_status twinmem_index_plan_rebuild(twinmem_halo_plan plan, const twinmem_mesh* mesh);
/** Gives its size and its lists, which hold until this is called again or the plan is rebuilt. */
twinmem_status twinmem_index_plan_lists(twinmem_halo_plan plan, twinmem_mesh* lists);
/** As \ref twinmem::mpi::IndexPlan::self_test, which is collective. */
twinmem_status twinmem_index_plan_self_test(twinmem_halo_plan plan, const int64_t* ids, size_t count);

/** As \ref twinmem::mpi::Plan::exchange, which blocks. */
twinmem_status twinmem_halo_exchange(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                     const twinmem_exchange_options* options);
/** As \ref twinmem::mpi::Plan::begin. */
twinmem_status twinmem_halo_begin(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                  const twinmem_exchange_options* options, twinmem_exchange* exchange);
/** As \ref twinmem::mpi::Exchange::progress. `done` may be NULL. */
twinmem_status twinmem_halo_progress(twinmem_exchange exchange, int* done);
/** As \ref twinmem::mpi::Exchange::end, which blocks. */
twinmem_status twinmem_halo_end(twinmem_exchange* exchange);

/** A \ref twinmem::mpi::BoundExchange. */
typedef struct twinmem_bound_object* twinmem_bound;
/** As \ref twinmem::mpi::Reduce. */
typedef enum twinmem_reduce { TWINMEM_SUM, TWINMEM_MIN, TWINMEM_MAX } twinmem_reduce;

/** As \ref twinmem::mpi::Plan::bind, which is collective. */
twinmem_status twinmem_halo_bind(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                 const twinmem_exchange_options* options, twinmem_bound* bound);
/** As \ref twinmem::mpi::bind_allreduce, which is collective. A complex number counts once, and has no
 * minimum or maximum. */
twinmem_status twinmem_bind_allreduce(MPI_Comm comm, void* values, size_t count, twinmem_scalar scalar,
                                      twinmem_reduce reduce, const twinmem_plan_options* options,
                                      twinmem_bound* bound);
/** Does not wait, and rounds that are queued still complete. If a round gave wrong values and no call has
 * returned an error for it, this prints the cause and ends the process. */
void twinmem_bound_destroy(twinmem_bound* bound);
/** As \ref twinmem::mpi::BoundExchange::start. */
twinmem_status twinmem_bound_start(twinmem_bound bound, twinmem_stream stream);
/** As \ref twinmem::mpi::BoundExchange::finish. */
twinmem_status twinmem_bound_finish(twinmem_bound bound, twinmem_stream stream);
/** Starts it, and then finishes it. */
twinmem_status twinmem_bound_enqueue(twinmem_bound bound, twinmem_stream stream);
/** As \ref twinmem::mpi::BoundExchange::check. twinmem's own waits return its error too. */
twinmem_status twinmem_bound_check(twinmem_bound bound);

/** A \ref twinmem::mpi::Migration. */
typedef struct twinmem_migration_object* twinmem_migration;
/** As \ref twinmem::mpi::Bounds. */
typedef struct twinmem_bounds {
  double lower[3];
  double upper[3];
} twinmem_bounds;
/** As \ref twinmem::mpi::ParticleSpace. */
typedef struct twinmem_space {
  int axes;
  twinmem_bounds bounds;
  int periodic[3];
  int drops_strays;
} twinmem_space;

/** Collective, as are all calls that take it but the next two. */
twinmem_status twinmem_migration_create(MPI_Comm comm, const twinmem_plan_options* options,
                                        twinmem_migration* migration);
/** It never waits for a peer. */
void twinmem_migration_destroy(twinmem_migration* migration);
/** As \ref twinmem::mpi::Migration::explain. */
twinmem_status twinmem_migration_explain(twinmem_migration migration, const char** text);
/** As \ref twinmem::mpi::Migration::set_boxes. */
twinmem_status twinmem_migration_set_boxes(twinmem_migration migration, const twinmem_space* space,
                                           const twinmem_bounds* mine, size_t count);
/** As \ref twinmem::mpi::Migration::prepare, with a rank for each entry. It blocks. */
twinmem_status twinmem_migration_prepare(twinmem_migration migration, const int* ranks, size_t count,
                                         twinmem_stream stream, size_t* new_count);
/** As \ref twinmem::mpi::Migration::prepare, with positions. It blocks. */
twinmem_status twinmem_migration_prepare_positions(twinmem_migration migration,
                                                   const twinmem_field* positions, size_t field_count,
                                                   size_t count, twinmem_stream stream, size_t* new_count);
/** As \ref twinmem::mpi::Migration::move, which blocks. */
twinmem_status twinmem_migration_move(twinmem_migration migration, const twinmem_field* fields, size_t count,
                                      twinmem_stream stream);

/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
