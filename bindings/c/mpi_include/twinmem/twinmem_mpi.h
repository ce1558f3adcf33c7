/* The C interface of twinmem::mpi. The address says the side: pass twinmem_device_ptr(u) to work on the
 * device, and u to work on the host. */
#ifndef TWINMEM_TWINMEM_MPI_H
#define TWINMEM_TWINMEM_MPI_H

#include <mpi.h>

#include <twinmem/twinmem.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming): this is C */

/* `device` may be NULL. */
twinmem_status twinmem_select_device(MPI_Comm comm, int* device);

/* A call that finishes a request or an exchange, or destroys a plan, frees it and sets the handle to NULL,
 * even if it fails. Given a NULL handle, it does nothing. */
typedef struct twinmem_request_object* twinmem_request;
typedef struct twinmem_halo_plan_object* twinmem_halo_plan;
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

/* What an element is made of. Only the reverse operations need to know. */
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

typedef enum twinmem_operation {
  TWINMEM_FORWARD,
  TWINMEM_REVERSE_SUM,
  TWINMEM_REVERSE_MIN,
  TWINMEM_REVERSE_MAX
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
twinmem_status twinmem_halo_plan_self_test(twinmem_halo_plan plan);
/* The interior, and up to six boxes of the shell, for a stencil of radius `depth`, which may be zero. */
twinmem_status twinmem_halo_plan_interior(twinmem_halo_plan plan, int depth, twinmem_box* interior);
twinmem_status twinmem_halo_plan_shell(twinmem_halo_plan plan, int depth, twinmem_box shell[6],
                                       size_t* count);

twinmem_status twinmem_halo_exchange(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                     const twinmem_exchange_options* options);
twinmem_status twinmem_halo_begin(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                  const twinmem_exchange_options* options, twinmem_exchange* exchange);
/* `done` may be NULL. */
twinmem_status twinmem_halo_progress(twinmem_exchange exchange, int* done);
twinmem_status twinmem_halo_end(twinmem_exchange* exchange);

/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
