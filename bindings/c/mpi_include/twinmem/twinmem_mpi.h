/* The C interface of twinmem::mpi. The address says the side: pass twinmem_device_ptr(u) to work on the
 * device, and u to work on the host. */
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

/* `device` may be NULL. */
twinmem_status twinmem_select_device(MPI_Comm comm, int* device);
/* Every rank's report in one. Collective. */
twinmem_status twinmem_ranks_report(MPI_Comm comm, twinmem_format format, const char** text);

/* A call that finishes a request or an exchange, or destroys a plan, frees it and sets the handle to NULL,
 * even if it fails. Given a NULL handle, it does nothing. */
typedef struct twinmem_request_object* twinmem_request;
typedef struct twinmem_halo_plan_object* twinmem_halo_plan; /* on a grid, on patches, or on a mesh */
typedef struct twinmem_exchange_object* twinmem_exchange;

twinmem_status twinmem_isend(const void* buffer, size_t count, MPI_Datatype type, int to, int tag,
                             MPI_Comm comm, twinmem_stream stream, twinmem_request* request);
twinmem_status twinmem_irecv(void* buffer, size_t count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                             twinmem_stream stream, twinmem_request* request);
/* `status` may be MPI_STATUS_IGNORE. */
twinmem_status twinmem_request_wait(twinmem_request* request, MPI_Status* status);
twinmem_status twinmem_request_test(twinmem_request* request, int* done, MPI_Status* status);

/* Axis i is dimension i of the communicator; further axes are ignored. */
typedef struct twinmem_grid {
  int cells[3];
  int ghost[3];
  int faces_only; /* if zero, edges and corners too */
} twinmem_grid;

/* What an element is made of. Only the reverse operations, sums, positions and some boundaries need to know.
 */
typedef enum twinmem_scalar {
  TWINMEM_BYTES,
  TWINMEM_FLOAT,
  TWINMEM_DOUBLE,
  TWINMEM_INT32,
  TWINMEM_INT64,
  TWINMEM_UINT32,
  TWINMEM_UINT64
} twinmem_scalar;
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
typedef enum twinmem_component_axis {
  TWINMEM_COMPONENTS_FIRST,
  TWINMEM_COMPONENTS_LAST
} twinmem_component_axis;

typedef enum twinmem_boundary_rule {
  TWINMEM_KEEP,
  TWINMEM_EVEN,
  TWINMEM_ODD,
  TWINMEM_NEAREST,
  TWINMEM_CONSTANT
} twinmem_boundary_rule;
typedef struct twinmem_boundary {
  twinmem_boundary_rule rule;
  double value; /* what TWINMEM_ODD mirrors about, or the constant */
} twinmem_boundary;

/* With the rest zero: a dense array of cells + 2 * ghost, axis 0 fastest. */
typedef struct twinmem_field {
  void* data;
  size_t element_bytes;
  twinmem_scalar scalar;
  twinmem_centring centring;
  size_t components;
  twinmem_component_axis component_axis;
  size_t pitch;      /* bytes from one row to the next */
  size_t strides[4]; /* in elements, for the axes and then the components */
} twinmem_field;

/* A field with boundaries, or with an array for each patch, or both. A grid's plan takes it too. */
typedef struct twinmem_patch_field {
  twinmem_field layout;              /* its data is NULL if there are `patches`, or if this rank has none */
  twinmem_boundary boundaries[3][2]; /* for each axis, the lower and the upper */
  void* const* patches;
  size_t patch_count;
} twinmem_patch_field;

typedef enum twinmem_operation {
  TWINMEM_FORWARD,
  TWINMEM_REVERSE_SUM,
  TWINMEM_REVERSE_MIN,
  TWINMEM_REVERSE_MAX,
  TWINMEM_SHARED_SUM
} twinmem_operation;

typedef struct twinmem_exchange_options {
  int depth; /* zero is every ghost layer */
  twinmem_stream stream;
  twinmem_operation operation;
} twinmem_exchange_options;

typedef enum twinmem_transport {
  TWINMEM_TRANSPORT_DEFAULT,
  TWINMEM_TRANSPORT_AUTO,
  TWINMEM_TRANSPORT_STAGED,
  TWINMEM_TRANSPORT_DIRECT,
  TWINMEM_TRANSPORT_IPC,
  TWINMEM_TRANSPORT_NCCL
} twinmem_transport;

typedef struct twinmem_plan_options {
  twinmem_transport transport;
  double timeout; /* seconds that an exchange waits for a peer; by default for ever */
} twinmem_plan_options;

twinmem_status twinmem_halo_plan_create(MPI_Comm cartesian, const twinmem_grid* grid,
                                        const twinmem_plan_options* options, twinmem_halo_plan* plan);
/* For any communicator: the lower and the upper neighbour on each of `axes` axes, or MPI_PROC_NULL. */
twinmem_status twinmem_halo_plan_create_with_neighbours(MPI_Comm comm, const twinmem_grid* grid,
                                                        const int* neighbours, int axes,
                                                        const twinmem_plan_options* options,
                                                        twinmem_halo_plan* plan);
void twinmem_halo_plan_destroy(twinmem_halo_plan* plan);
twinmem_status twinmem_halo_plan_explain(twinmem_halo_plan plan, const char** text);
/* For a grid or patches. */
twinmem_status twinmem_halo_plan_self_test(twinmem_halo_plan plan);
/* The interior, and up to six boxes of the shell, for a stencil of radius `depth`, which may be zero. */
twinmem_status twinmem_halo_plan_interior(twinmem_halo_plan plan, int depth, twinmem_box* interior);
twinmem_status twinmem_halo_plan_shell(twinmem_halo_plan plan, int depth, twinmem_box shell[6],
                                       size_t* count);

typedef struct twinmem_domain {
  int axes;
  int cells[3];
  int ghost[3];
  int periodic[3];
  int faces_only;
} twinmem_domain;
typedef struct twinmem_patch {
  int first[3];
  int cells[3];
} twinmem_patch;

twinmem_status twinmem_patch_plan_create(MPI_Comm comm, const twinmem_domain* domain,
                                         const twinmem_patch* mine, size_t count,
                                         const twinmem_plan_options* options, twinmem_halo_plan* plan);
twinmem_status twinmem_patch_plan_rebuild(twinmem_halo_plan plan, const twinmem_patch* mine, size_t count);
twinmem_status twinmem_patch_plan_interior(twinmem_halo_plan plan, size_t patch, int depth,
                                           twinmem_box* interior);
twinmem_status twinmem_patch_plan_shell(twinmem_halo_plan plan, size_t patch, int depth, twinmem_box shell[6],
                                        size_t* count);

typedef struct twinmem_index_list {
  int rank;
  const int32_t* indices;
  size_t count;
} twinmem_index_list;
/* Each names the members of twinmem_mesh that it uses. */
typedef enum twinmem_mesh_form {
  TWINMEM_SENDS_AND_RECEIVES, /* size, sends, receives */
  TWINMEM_SENDS_ONLY,         /* owned, sends */
  TWINMEM_GHOST_IDS,          /* size, ids, owned */
  TWINMEM_SHARED_IDS          /* size, ids */
} twinmem_mesh_form;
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

twinmem_status twinmem_index_plan_create(MPI_Comm comm, const twinmem_mesh* mesh,
                                         const twinmem_plan_options* options, twinmem_halo_plan* plan);
twinmem_status twinmem_index_plan_rebuild(twinmem_halo_plan plan, const twinmem_mesh* mesh);
/* Gives its size and its lists, which hold until this is called again or the plan is rebuilt. */
twinmem_status twinmem_index_plan_lists(twinmem_halo_plan plan, twinmem_mesh* lists);
twinmem_status twinmem_index_plan_self_test(twinmem_halo_plan plan, const int64_t* ids, size_t count);

twinmem_status twinmem_halo_exchange(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                     const twinmem_exchange_options* options);
twinmem_status twinmem_halo_begin(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                  const twinmem_exchange_options* options, twinmem_exchange* exchange);
twinmem_status twinmem_patch_exchange(twinmem_halo_plan plan, const twinmem_patch_field* fields, size_t count,
                                      const twinmem_exchange_options* options);
twinmem_status twinmem_patch_begin(twinmem_halo_plan plan, const twinmem_patch_field* fields, size_t count,
                                   const twinmem_exchange_options* options, twinmem_exchange* exchange);
/* `done` may be NULL. */
twinmem_status twinmem_halo_progress(twinmem_exchange exchange, int* done);
twinmem_status twinmem_halo_end(twinmem_exchange* exchange);

typedef struct twinmem_bound_object* twinmem_bound;
typedef enum twinmem_reduce { TWINMEM_SUM, TWINMEM_MIN, TWINMEM_MAX } twinmem_reduce;

twinmem_status twinmem_halo_bind(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                 const twinmem_exchange_options* options, twinmem_bound* bound);
twinmem_status twinmem_patch_bind(twinmem_halo_plan plan, const twinmem_patch_field* fields, size_t count,
                                  const twinmem_exchange_options* options, twinmem_bound* bound);
twinmem_status twinmem_bind_allreduce(MPI_Comm comm, void* values, size_t count, twinmem_scalar scalar,
                                      twinmem_reduce reduce, const twinmem_plan_options* options,
                                      twinmem_bound* bound);
void twinmem_bound_destroy(twinmem_bound* bound);
twinmem_status twinmem_bound_start(twinmem_bound bound, twinmem_stream stream);
twinmem_status twinmem_bound_finish(twinmem_bound bound, twinmem_stream stream);
twinmem_status twinmem_bound_enqueue(twinmem_bound bound, twinmem_stream stream);
twinmem_status twinmem_bound_check(twinmem_bound bound);

typedef struct twinmem_migration_object* twinmem_migration;
typedef struct twinmem_bounds {
  double lower[3];
  double upper[3];
} twinmem_bounds;
typedef struct twinmem_space {
  int axes;
  twinmem_bounds bounds;
  int periodic[3];
  int drops_strays;
} twinmem_space;

twinmem_status twinmem_migration_create(MPI_Comm comm, const twinmem_plan_options* options,
                                        twinmem_migration* migration);
void twinmem_migration_destroy(twinmem_migration* migration);
twinmem_status twinmem_migration_explain(twinmem_migration migration, const char** text);
twinmem_status twinmem_migration_set_boxes(twinmem_migration migration, const twinmem_space* space,
                                           const twinmem_bounds* mine, size_t count);
twinmem_status twinmem_migration_prepare(twinmem_migration migration, const int* ranks, size_t count,
                                         twinmem_stream stream, size_t* new_count);
twinmem_status twinmem_migration_prepare_positions(twinmem_migration migration,
                                                   const twinmem_field* positions, size_t field_count,
                                                   size_t count, twinmem_stream stream, size_t* new_count);
twinmem_status twinmem_migration_move(twinmem_migration migration, const twinmem_field* fields, size_t count,
                                      twinmem_stream stream);

/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
