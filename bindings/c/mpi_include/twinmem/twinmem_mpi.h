/** \file
 * Declares the C interface (C99) for messages, halo exchanges, reductions, redistributions and particle
 * migration. The rules of twinmem.h hold here too, and so do these:
 *
 * - An address says its own side. Pass `twinmem_device_ptr(u)` to work on the device, and `u` to work on the
 *   host.
 * - Every rank makes a collective call, and all ranks make their collective calls in the same order.
 * - A **wall** is an end of an axis that is not periodic. */
#ifndef TWINMEM_TWINMEM_MPI_H
#define TWINMEM_TWINMEM_MPI_H

/* In twinmem's sources, the parts that are marked GENERATED come from bindings/interface.toml. */

#include <mpi.h>
#include <stdint.h>

#include <twinmem/twinmem.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming): this is C */

/* ---- Enumerations and handles ---- */

/* BEGIN GENERATED c_types mpi */

/** Says what numbers an element is made of. Only reductions, particle positions, and odd or constant
 * boundaries need to know. */
typedef enum twinmem_scalar {
  TWINMEM_BYTES,         /**< The element is plain bytes, which can only be copied. */
  TWINMEM_FLOAT,         /**< Each number is a `float`. */
  TWINMEM_DOUBLE,        /**< Each number is a `double`. */
  TWINMEM_INT32,         /**< Each number is an `int32_t`. */
  TWINMEM_INT64,         /**< Each number is an `int64_t`. */
  TWINMEM_UINT32,        /**< Each number is a `uint32_t`. */
  TWINMEM_UINT64,        /**< Each number is a `uint64_t`. */
  TWINMEM_COMPLEX_FLOAT, /**< Each number is a `float _Complex`. */
  TWINMEM_COMPLEX_DOUBLE /**< Each number is a `double _Complex`. */
} twinmem_scalar;

/** Says where in a cell a field's values sit. Along a staggered axis, a field has one more value than
 * there are cells, and the value on a boundary belongs to the ranks on both sides. */
typedef enum twinmem_centring {
  TWINMEM_CELL,   /**< The values are at cell centres. */
  TWINMEM_FACE_X, /**< The values are staggered along x. */
  TWINMEM_FACE_Y, /**< The values are staggered along y. */
  TWINMEM_EDGE_Z, /**< The values are staggered along x and y. */
  TWINMEM_FACE_Z, /**< The values are staggered along z. */
  TWINMEM_EDGE_Y, /**< The values are staggered along x and z. */
  TWINMEM_EDGE_X, /**< The values are staggered along y and z. */
  TWINMEM_VERTEX  /**< The values are staggered along every axis. */
} twinmem_centring;

/** Says where a field's components are in memory. */
typedef enum twinmem_component_axis {
  TWINMEM_COMPONENTS_FIRST, /**< Components are the fastest axis, as in an array of structures. */
  TWINMEM_COMPONENTS_LAST   /**< Components are the slowest axis, as in a structure of arrays. */
} twinmem_component_axis;

/** Says what a forward exchange writes into the ghosts beyond a wall. */
typedef enum twinmem_boundary_rule {
  TWINMEM_KEEP,    /**< Leaves the ghosts unchanged. */
  TWINMEM_EVEN,    /**< Fills each ghost with the value that it reflects across the wall. */
  TWINMEM_ODD,     /**< Fills each ghost with twice the boundary's value, minus the reflected value. */
  TWINMEM_NEAREST, /**< Fills each ghost with the last value inside the wall. */
  TWINMEM_CONSTANT /**< Fills each ghost with the boundary's value. */
} twinmem_boundary_rule;

/** Says what an exchange does. Each reduction needs numbers of 32 or 64 bits, and gives every owner of a
 * value the same bits. Complex numbers have no minimum or maximum. */
typedef enum twinmem_operation {
  TWINMEM_FORWARD,     /**< Copies owned values into their ghosts. */
  TWINMEM_REVERSE_SUM, /**< Adds ghosts into their owners, and leaves the ghosts unchanged. */
  TWINMEM_REVERSE_MIN, /**< Gives each owner the minimum of itself and its ghosts. */
  TWINMEM_REVERSE_MAX, /**< Gives each owner the maximum of itself and its ghosts. */
  TWINMEM_SHARED_SUM   /**< Gives every rank that shares a mesh's node the sum over those ranks. */
} twinmem_operation;

/** Says how an allreduce combines the ranks' values, or a reduction those of a whole field. */
typedef enum twinmem_reduce {
  TWINMEM_SUM, /**< Adds the values. Integer sums wrap around in an allreduce. */
  TWINMEM_MIN, /**< Takes the least value, or NaN if any value is NaN. */
  TWINMEM_MAX, /**< Takes the greatest value, or NaN if any value is NaN. */
  TWINMEM_DOT  /**< Adds the products of two fields. An allreduce refuses this. */
} twinmem_reduce;

/** Says how device data travels between ranks. */
typedef enum twinmem_transport {
  TWINMEM_TRANSPORT_DEFAULT, /**< Uses the setting TWINMEM_TRANSPORT, which by default is automatic. */
  TWINMEM_TRANSPORT_AUTO,    /**< Uses the fastest transport that works for each peer. */
  TWINMEM_TRANSPORT_STAGED,  /**< Sends pinned buffers through MPI, even from a rank to itself. */
  TWINMEM_TRANSPORT_DIRECT,  /**< Sends device buffers through a GPU-aware MPI. */
  TWINMEM_TRANSPORT_IPC,     /**< Uses CUDA IPC between the ranks of a node. */
  TWINMEM_TRANSPORT_NCCL     /**< Uses NCCL, which needs a GPU for each rank. */
} twinmem_transport;

/** Says which members of a twinmem_mesh describe the mesh. */
typedef enum twinmem_mesh_form {
  TWINMEM_SENDS_AND_RECEIVES, /**< Uses `size`, `sends` and `receives`. */
  TWINMEM_SENDS_ONLY,         /**< Uses `owned` and `sends`. Arrivals follow in the senders' order. */
  TWINMEM_GHOST_IDS,          /**< Uses `size`, `ids` and `owned`. Entries after `owned` are ghosts. */
  TWINMEM_SHARED_IDS          /**< Uses `size` and `ids`. Entries with one id are one shared node. */
} twinmem_mesh_form;

/** Refers to a plan on a grid, on patches or on a mesh. A plan holds geometry and buffers on the device
 * that was current when it was created, and is tied to no field. One thread uses a plan at a time. */
typedef struct twinmem_halo_plan_object* twinmem_halo_plan;

/** Refers to an exchange, an allreduce, a reduction or a redistribution whose arrays are fixed. Its calls
 * only put work on a stream, and can be captured in a graph. Ranks start their bound exchanges in the
 * same order. On `cpu`, and where a peer is reached through MPI below `MPI_THREAD_MULTIPLE`, the calls
 * block for the peers. */
typedef struct twinmem_bound_object* twinmem_bound;

/** Refers to a redistribution, which copies cells from one set of patches to another, as in a transpose, a
 * gather, a scatter or a restart. It uses the device that was current when it was created. One thread
 * uses a redistribution at a time. */
typedef struct twinmem_redistribution_object* twinmem_redistribution;

/** Refers to a migration, which moves particles, or any entries of arrays, between ranks. Incoming entries
 * take the slots of those that leave, in the same way for every field and on every run. One thread uses a
 * migration at a time. */
typedef struct twinmem_migration_object* twinmem_migration;

/* END GENERATED */

/** Refers to a message in flight, which twinmem_request_wait or twinmem_request_test completes. */
typedef struct twinmem_request_object* twinmem_request;

/** Refers to an exchange in flight, which twinmem_halo_end completes. */
typedef struct twinmem_exchange_object* twinmem_exchange;

/* ---- Devices, reports and messages ---- */

/** Assigns the ranks of each node to that node's devices in round-robin order, and makes this rank's
 * device current. The call is collective, and blocks.
 * \param comm holds the ranks to assign.
 * \param device receives this rank's device number, unless it is NULL.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if MPI is not running or twinmem cannot start. */
twinmem_status twinmem_select_device(MPI_Comm comm, int* device);

/** Combines the reports of all ranks, and gives the result to every rank. The call is collective, and
 * blocks.
 * \param comm holds the ranks to combine.
 * \param format is TWINMEM_TABLE or TWINMEM_JSON.
 * \param text receives the report.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if MPI is not running or the format is unknown. */
twinmem_status twinmem_ranks_report(MPI_Comm comm, twinmem_format format, const char** text);

/** Starts a send from the host or the device. The data travels as one ordinary message, so the receiver
 * may use plain MPI. The call blocks for earlier work on the stream, but not for the receiver.
 * \param buffer is the first element, on either side.
 * \param count is the number of elements.
 * \param type is the MPI datatype, which may be a derived one also for device memory.
 * \param to is the receiver's rank.
 * \param tag is the message's tag.
 * \param comm is the communicator.
 * \param stream has the work that the send follows, and must outlive the request. With no stream, the
 *   send follows all device work.
 * \param request receives the new request.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER if the buffer starts in a block and runs past its
 *   end, or TWINMEM_ERROR if MPI fails. */
twinmem_status twinmem_isend(const void* buffer, size_t count, MPI_Datatype type, int to, int tag,
                             MPI_Comm comm, twinmem_stream stream, twinmem_request* request);

/** Starts a receive into host or device memory, and does not wait for the message. Do not touch the buffer
 * until the request is complete, and the stream has passed the upload that its completion queues.
 * \param buffer is the first element, on either side.
 * \param count is the largest number of elements to receive.
 * \param type is the MPI datatype, which may be a derived one also for device memory.
 * \param from is the sender's rank, or MPI_ANY_SOURCE.
 * \param tag is the message's tag, or MPI_ANY_TAG.
 * \param comm is the communicator.
 * \param stream is the stream that the upload runs on, and must outlive the request. With no stream, the
 *   upload is complete when the request is.
 * \param request receives the new request.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER if the buffer starts in a block and runs past its
 *   end, or TWINMEM_ERROR if MPI fails. */
twinmem_status twinmem_irecv(void* buffer, size_t count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                             twinmem_stream stream, twinmem_request* request);

/** Blocks until MPI has finished a message, and then queues the upload of any received bytes on the
 * request's stream.
 * \param request is the request, which is freed and becomes null even if the call fails. A null request
 *   is ignored.
 * \param status receives the message's status, unless it is MPI_STATUS_IGNORE.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if MPI has failed. */
twinmem_status twinmem_request_wait(twinmem_request* request, MPI_Status* status);

/** Completes a request if MPI has finished its message, and then queues the upload of any received bytes
 * on the request's stream. The call does not wait for the message.
 * \param request is the request, which is freed and becomes null if it is complete or has failed.
 * \param done is set to true if the request is complete or null.
 * \param status receives the status of a complete message, unless it is MPI_STATUS_IGNORE.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if MPI has failed. */
twinmem_status twinmem_request_test(twinmem_request* request, int* done, MPI_Status* status);

/* ---- Plans ---- */

/** Holds the options of a plan, an allreduce, a redistribution or a migration. */
typedef struct twinmem_plan_options {
  twinmem_transport transport; /**< Says how device data travels between ranks. */
  /** An exchange fails after waiting this many seconds for a peer, and by default waits for ever. Creating,
   * rebuilding and binding always wait for every rank. */
  double timeout;
} twinmem_plan_options;

/** Describes a rank's box of cells. Axis i is dimension i of the communicator, and further axes are
 * ignored. */
typedef struct twinmem_grid {
  int cells[3];   /**< Counts the cells that this rank owns, which may be fewer than the ghosts, or none. */
  int ghost[3];   /**< Counts the ghost layers on each side. */
  int faces_only; /**< If this is zero, edges and corners are exchanged too. */
} twinmem_grid;

/** Creates a plan for a structured grid that has one box of cells on each rank. The call is collective,
 * and blocks.
 * \param cartesian is a Cartesian communicator. A rank that passes MPI_COMM_NULL gets a plan that does
 *   nothing.
 * \param grid describes this rank's cells and ghosts.
 * \param options holds the transport and the timeout, or is NULL for the defaults.
 * \param plan receives the new plan.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank if any rank has a bad argument, or if the grids
 *   of neighbours do not match. */
twinmem_status twinmem_halo_plan_create(MPI_Comm cartesian, const twinmem_grid* grid,
                                        const twinmem_plan_options* options, twinmem_halo_plan* plan);

/** Creates a plan for a structured grid whose neighbours you list. The plan finds the diagonal neighbours.
 * The call is collective, and blocks.
 * \param comm is any communicator.
 * \param grid describes this rank's cells and ghosts.
 * \param neighbours holds the lower and then the upper rank for each axis, with MPI_PROC_NULL at a wall.
 * \param axes is the number of axes, from 1 to 3.
 * \param options holds the transport and the timeout, or is NULL for the defaults.
 * \param plan receives the new plan.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank if any rank has a bad argument, or if the
 *   neighbours or their grids do not match. */
twinmem_status twinmem_halo_plan_create_with_neighbours(MPI_Comm comm, const twinmem_grid* grid,
                                                        const int* neighbours, int axes,
                                                        const twinmem_plan_options* options,
                                                        twinmem_halo_plan* plan);

/** Finds the owned cells that a stencil can update before an exchange ends. It does not block.
 * \param plan is a plan on a grid.
 * \param depth is the radius of the stencil. Zero means a radius of zero.
 * \param interior receives the cells, in the indices of a dense cell-centred field that includes its
 *   ghosts.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR for a bad depth or another kind of plan. */
twinmem_status twinmem_halo_plan_interior(twinmem_halo_plan plan, int depth, twinmem_box* interior);

/** Finds the owned cells that a stencil can update only after an exchange has ended. It does not block.
 * \param plan is a plan on a grid.
 * \param depth is the radius of the stencil. Zero means a radius of zero.
 * \param shell receives up to six boxes that do not overlap, in the indices of a dense cell-centred field
 *   that includes its ghosts.
 * \param count receives the number of boxes.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR for a bad depth or another kind of plan. */
twinmem_status twinmem_halo_plan_shell(twinmem_halo_plan plan, int depth, twinmem_box shell[6],
                                       size_t* count);

/** Describes the cells that patches may cover. */
typedef struct twinmem_domain {
  int axes;        /**< A domain has 1 to 3 axes, and the arrays' further entries are ignored. */
  int cells[3];    /**< Counts the cells of the whole domain. */
  int ghost[3];    /**< Counts the ghost layers around each patch. */
  int periodic[3]; /**< An axis wraps around if its entry is not zero. */
  int faces_only;  /**< If this is zero, edges and corners are exchanged too. */
} twinmem_domain;

/** Describes a box of cells in a domain. */
typedef struct twinmem_patch {
  int first[3]; /**< Locates the patch's lowest corner, in indices that start at 0. */
  int cells[3]; /**< Counts the patch's cells, without ghosts. */
} twinmem_patch;

/** Chooses the number of ranks along each axis of a domain, so that the fewest ranks are empty, and then so
 * that the largest patch with its ghosts is smallest. Give the result to `MPI_Cart_create` for
 * twinmem_halo_plan_create. The call sends no message.
 * \param count is the number of ranks in all.
 * \param domain describes the whole grid.
 * \param fixed holds the ranks along each axis, with zero where twinmem is to choose. NULL means three zeros.
 * \param ranks receives the ranks along each axis. It may be the same array as `fixed`.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the domain is invalid, or if `count` ranks cannot be
 *   arranged as asked. */
twinmem_status twinmem_arrange_ranks(int count, const twinmem_domain* domain, const int fixed[3],
                                     int ranks[3]);

/** Finds this rank's share of a domain. The ranks are arranged as by twinmem_arrange_ranks, and placed as
 * `MPI_Cart_create` places them without reordering. The call sends no message, so give every rank the same
 * arguments.
 * \param comm holds the ranks that share the domain.
 * \param domain describes the whole grid.
 * \param fixed holds the ranks along each axis, with zero where twinmem is to choose. NULL means three zeros.
 * \param mine receives the share. Along an axis, the shares differ by at most one cell, and may be empty.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the domain is invalid, or if the ranks cannot be arranged as
 *   asked. */
twinmem_status twinmem_decompose(MPI_Comm comm, const twinmem_domain* domain, const int fixed[3],
                                 twinmem_patch* mine);

/** Creates a plan for a structured grid that has any number of patches on each rank. The patches need not
 * cover the domain. The call is collective, and blocks.
 * \param comm is any communicator.
 * \param domain describes the whole grid, and must be the same on every rank.
 * \param mine lists this rank's patches.
 * \param count is the number of this rank's patches, which may be zero.
 * \param options holds the transport and the timeout, or is NULL for the defaults.
 * \param plan receives the new plan.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank if patches overlap or leave the domain, or if
 *   the ranks' domains differ. */
twinmem_status twinmem_patch_plan_create(MPI_Comm comm, const twinmem_domain* domain,
                                         const twinmem_patch* mine, size_t count,
                                         const twinmem_plan_options* options, twinmem_halo_plan* plan);

/** Gives a plan new patches in the same domain, and keeps its communicator and buffers. No exchange may be
 * in flight, and the plan's bound exchanges must be bound again. The call is collective, and blocks.
 * \param plan is a plan on patches.
 * \param mine lists this rank's patches.
 * \param count is the number of this rank's patches, which may be zero.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank, with the plan unchanged, if patches overlap or
 *   leave the domain. */
twinmem_status twinmem_patch_plan_rebuild(twinmem_halo_plan plan, const twinmem_patch* mine, size_t count);

/** Finds the cells of a patch that a stencil can update before an exchange ends. It does not block.
 * \param plan is a plan on patches.
 * \param patch is the position of the patch in this rank's list, from 0.
 * \param depth is the radius of the stencil. Zero means a radius of zero.
 * \param interior receives the cells, in the indices of the patch's dense cell-centred array, which
 *   includes its ghosts.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR for a bad patch, a bad depth or another kind of plan. */
twinmem_status twinmem_patch_plan_interior(twinmem_halo_plan plan, size_t patch, int depth,
                                           twinmem_box* interior);

/** Finds the cells of a patch that a stencil can update only after an exchange has ended. It does not
 * block.
 * \param plan is a plan on patches.
 * \param patch is the position of the patch in this rank's list, from 0.
 * \param depth is the radius of the stencil. Zero means a radius of zero.
 * \param shell receives up to six boxes that do not overlap, in the indices of the patch's dense
 *   cell-centred array, which includes its ghosts.
 * \param count receives the number of boxes.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR for a bad patch, a bad depth or another kind of plan. */
twinmem_status twinmem_patch_plan_shell(twinmem_halo_plan plan, size_t patch, int depth, twinmem_box shell[6],
                                        size_t* count);

/** Lists the entries of this rank's arrays that are sent to one rank, or received from it. */
typedef struct twinmem_index_list {
  int rank;               /**< Names the other rank. */
  const int32_t* indices; /**< Lists the entries in the message's order, on the host or the device. */
  size_t count;           /**< Counts the indices. */
} twinmem_index_list;

/** Describes a rank's part of an unstructured mesh. */
typedef struct twinmem_mesh {
  twinmem_mesh_form form;             /**< Says which of the other members are used. */
  size_t size;                        /**< Counts the entries of each array on this rank. */
  size_t owned;                       /**< Counts the entries that this rank owns, which come first. */
  const int64_t* ids;                 /**< Holds each entry's global id, on the host or the device. */
  const twinmem_index_list* sends;    /**< Has a list for each rank that this rank sends to. */
  size_t send_count;                  /**< Counts the lists in `sends`. */
  const twinmem_index_list* receives; /**< Has a list for each rank that this rank receives from. */
  size_t receive_count;               /**< Counts the lists in `receives`. */
} twinmem_mesh;

/** Creates a plan for an unstructured mesh, whose fields have one axis of entries. The call is collective,
 * and blocks.
 * \param comm is any communicator.
 * \param mesh describes this rank's entries. The plan copies what it needs.
 * \param options holds the transport and the timeout, or is NULL for the defaults.
 * \param plan receives the new plan.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank if an index or a rank is out of range, if the
 *   ranks' lists or ids do not match, or if an entry that is not a shared node is both received and sent. */
twinmem_status twinmem_index_plan_create(MPI_Comm comm, const twinmem_mesh* mesh,
                                         const twinmem_plan_options* options, twinmem_halo_plan* plan);

/** Gives a plan a new mesh, and keeps its communicator and buffers. No exchange may be in flight, and the
 * plan's bound exchanges must be bound again. The call is collective, and blocks.
 * \param plan is a plan on a mesh.
 * \param mesh describes this rank's entries. The plan copies what it needs.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank, with the plan unchanged, if an index or a rank
 *   is out of range, or if the ranks' lists or ids do not match. */
twinmem_status twinmem_index_plan_rebuild(twinmem_halo_plan plan, const twinmem_mesh* mesh);

/** Reads a plan's number of entries, and its send and receive lists. It does not block.
 * \param plan is a plan on a mesh.
 * \param lists receives a mesh of the form TWINMEM_SENDS_AND_RECEIVES. Its lists are on the host, are
 *   sorted by rank, and are valid until this call is repeated or the plan is rebuilt.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR for another kind of plan. */
twinmem_status twinmem_index_plan_lists(twinmem_halo_plan plan, twinmem_mesh* lists);

/** Exchanges ids on the device, and checks that every ghost gets its owner's id. The call is collective,
 * and blocks.
 * \param plan is a plan on a mesh.
 * \param ids holds a global id for each entry.
 * \param count is the number of entries.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank if a ghost is wrong. */
twinmem_status twinmem_index_plan_self_test(twinmem_halo_plan plan, const int64_t* ids, size_t count);

/* BEGIN GENERATED c_declarations halo_plan */

/** Destroys a plan of any kind. It never waits for a peer.
 * \param plan is the handle, which becomes null. A null handle is ignored. */
void twinmem_halo_plan_destroy(twinmem_halo_plan* plan);

/** Says which transport carries device fields to each peer of a plan, and why. It does not block.
 * \param plan is the plan.
 * \param text receives a line for each peer.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the handle is null. */
twinmem_status twinmem_halo_plan_explain(twinmem_halo_plan plan, const char** text);

/** Exchanges global ids on the device, and checks every ghost of a plan on a grid or on patches. The call
 * is collective, and blocks.
 * \param plan is the plan.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank if a ghost is wrong, or if the plan is on a
 *   mesh. */
twinmem_status twinmem_halo_plan_self_test(twinmem_halo_plan plan);

/* END GENERATED */

/* ---- Exchanges ---- */

/** Holds the boundary condition at one wall. TWINMEM_ODD and TWINMEM_CONSTANT need a field whose numbers
 * can hold the value, and TWINMEM_ODD needs signed ones. */
typedef struct twinmem_boundary {
  twinmem_boundary_rule rule; /**< Says what is written into the ghosts. */
  double value;               /**< Holds the constant, or the value that TWINMEM_ODD reflects about. */
} twinmem_boundary;

/** Describes an array to exchange. With only `data` and `element_bytes` set, the array is dense, has cells
 * + 2 * ghost elements along each axis, and has axis 0 fastest. */
typedef struct twinmem_field {
  /** Points to the first ghost, on the host or the device. It is NULL if `patches` is used, and may be NULL
   * for an array of no elements. */
  void* data;
  /** Holds the size of one element, which must not be zero. */
  size_t element_bytes;
  /** Says what numbers an element is made of. */
  twinmem_scalar scalar;
  /** Says where in a cell the values sit. */
  twinmem_centring centring;
  /** Counts the elements at each point. Zero means one. */
  size_t components;
  /** Says whether the components are the fastest or the slowest axis. */
  twinmem_component_axis component_axis;
  /** Counts the bytes from one row along the fastest axis to the next. Zero means no padding. */
  size_t pitch;
  /** Holds the strides in elements for the three axes, and then for the components. Unless all four are
   * zero, they replace `pitch` and `component_axis`. */
  size_t strides[4];
  /** Holds the conditions at the lower and the upper wall of each axis, which a forward exchange on a grid
   * or on patches applies. */
  twinmem_boundary boundaries[3][2];
  /** Lists an array for each of this rank's patches, in the plan's order. Each array is laid out as the
   * members above say, and all are on one side. The list is copied. */
  void* const* patches;
  /** Counts the arrays in `patches`. A rank that has no patches leaves this zero and `data` NULL. */
  size_t patch_count;
  /** Lists the axes 0, 1 and 2 as they lie in memory, fastest first. Three zeros mean {0, 1, 2}, and the
   * array `u[x][y][z]` has {2, 1, 0}. A field has at most one of `strides`, `order` and `dimensions`. */
  int order[3];
  /** Names the array's dimensions from the fastest to the slowest, unless it is NULL: `x`, `y` and `z` for
   * the axes, and `c` for components. An axis that the plan lacks counts as components too, and a field that
   * lacks one of the plan's axes is a surface field. So "xzyc" describes `q[tracer][j][k][i]`, and "xy"
   * describes `ps[j][i]`. The text is copied. */
  const char* dimensions;
  /** Holds the length of each of the `dimensions` that counts as components, and then zeros. */
  size_t component_counts[4];
} twinmem_field;

/** Holds the options of one exchange. All ranks give the same depth, operation and axes. */
typedef struct twinmem_exchange_options {
  int depth;             /**< Counts the ghost layers to exchange. Zero means all, and a mesh needs zero. */
  twinmem_stream stream; /**< The exchange follows this stream's work, or with none all device work. */
  twinmem_operation operation; /**< Says whether ghosts are filled, or are reduced into their owners. */
  /** An axis whose entry is not zero is not exchanged, as if its depth were zero. */
  int skipped_axes[3];
} twinmem_exchange_options;

/** Exchanges the ghosts of some fields, and fills those beyond walls as the fields' boundaries say. The
 * call is collective. It blocks for earlier work on the stream and for the peers, and then queues the
 * unpacking. With no stream, it is complete on return.
 * \param plan is a plan of any kind.
 * \param fields lists the fields. Their types and their order must be the same on every rank.
 * \param count is the number of fields.
 * \param options holds the depth, the stream, the operation and the axes, or is NULL for the defaults.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR or TWINMEM_INVALID_POINTER for a bad field, before anything
 *   is sent. The status is TWINMEM_ERROR if a peer has failed, has timed out, or has other types, depth,
 *   operation or axes. */
twinmem_status twinmem_halo_exchange(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                     const twinmem_exchange_options* options);

/** Packs and sends some fields, so that other work can run until twinmem_halo_end. Until then, do not
 * touch the values that the exchange receives into. The call is collective, and may block for earlier
 * work on the stream. The first call with given types, depth and operation also waits to compare them
 * with the peers'.
 * \param plan is a plan of any kind.
 * \param fields lists the fields. Their types and their order must be the same on every rank.
 * \param count is the number of fields.
 * \param options holds the depth, the stream, the operation and the axes, or is NULL for the defaults.
 * \param exchange receives the exchange in flight.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR or TWINMEM_INVALID_POINTER for a bad field, before anything
 *   is sent. The status is TWINMEM_ERROR if a peer has failed, has timed out, or has other types, depth,
 *   operation or axes. */
twinmem_status twinmem_halo_begin(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                  const twinmem_exchange_options* options, twinmem_exchange* exchange);

/** Lets MPI make progress on an exchange. It does not wait for a peer.
 * \param exchange comes from twinmem_halo_begin. A null exchange counts as done.
 * \param done is set to true once twinmem_halo_end would not wait for a peer. It may be NULL.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if a peer has failed or timed out. */
twinmem_status twinmem_halo_progress(twinmem_exchange exchange, int* done);

/** Blocks until the peers' data has arrived, and queues the unpacking on the exchange's stream. With no
 * stream, the exchange is complete on return.
 * \param exchange is the exchange, which is freed and becomes null even if the call fails. A null
 *   exchange is ignored.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if a peer has failed or timed out. */
twinmem_status twinmem_halo_end(twinmem_exchange* exchange);

/* ---- Bound exchanges and allreduces ---- */

/** Sets up an exchange of fields at fixed addresses, whose rounds then only put work on a stream. The call
 * is collective, and blocks.
 * \param plan is a plan of any kind, which must outlive the bound exchange's last round.
 * \param fields lists the fields. Their types and their order must be the same on every rank.
 * \param count is the number of fields.
 * \param options holds the depth, the operation and the axes, or is NULL for the defaults. Its stream
 *   is not used.
 * \param bound receives the bound exchange.
 * \return TWINMEM_SUCCESS, or a failure on every rank, with the plan unchanged, if any rank has a bad
 *   field or if the ranks differ. */
twinmem_status twinmem_halo_bind(twinmem_halo_plan plan, const twinmem_field* fields, size_t count,
                                 const twinmem_exchange_options* options, twinmem_bound* bound);

/** Sets up an allreduce in place, whose rounds then only put work on a stream. For a given number of
 * ranks, every rank gets the same bits in every run. The call is collective, and blocks.
 * \param comm holds the ranks to reduce over.
 * \param values is the first number, on the host or the device.
 * \param count is the number of values. A complex number counts once.
 * \param scalar is the type of the values, which cannot be TWINMEM_BYTES.
 * \param reduce is TWINMEM_SUM, TWINMEM_MIN or TWINMEM_MAX. Complex numbers have only a sum.
 * \param options holds the transport and the timeout, or is NULL for the defaults.
 * \param bound receives the bound exchange.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank if the ranks differ in the type, the count or
 *   the reduction, or if the type does not support the reduction. */
twinmem_status twinmem_bind_allreduce(MPI_Comm comm, void* values, size_t count, twinmem_scalar scalar,
                                      twinmem_reduce reduce, const twinmem_plan_options* options,
                                      twinmem_bound* bound);

/* BEGIN GENERATED c_declarations bound */

/** Destroys a bound exchange. Rounds that are queued still complete, and the call waits for the device
 * only if the exchange has been in a CUDA capture of your own. If a round gave wrong values and no call
 * has reported that, it prints the cause and ends the process.
 * \param bound is the handle, which becomes null. A null handle is ignored. */
void twinmem_bound_destroy(twinmem_bound* bound);

/** Starts a round, which packs and sends. Until the round has finished, do not touch the values that it
 * receives into. With a stream, the call normally only queues work.
 * \param bound is the bound exchange.
 * \param stream is the stream that packs, after its earlier work. With no stream, packing waits for all
 *   device work, and the call blocks.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if a round has already started, or any failure that
 *   twinmem_bound_check reports. */
twinmem_status twinmem_bound_start(twinmem_bound bound, twinmem_stream stream);

/** Finishes the round that has started. With a stream, the call normally only queues work.
 * \param bound is the bound exchange.
 * \param stream is the stream whose later work sees the values that have arrived. It need not be the
 *   stream of the start. With no stream, the round is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if no round has started, or any failure that
 *   twinmem_bound_check reports. */
twinmem_status twinmem_bound_finish(twinmem_bound bound, twinmem_stream stream);

/** Starts a round and finishes it. With a stream, the call normally only queues work.
 * \param bound is the bound exchange.
 * \param stream is the stream that the round runs on. With no stream, the round follows all device work,
 *   and is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if a round has already started, or any failure that
 *   twinmem_bound_check reports. */
twinmem_status twinmem_bound_enqueue(twinmem_bound bound, twinmem_stream stream);

/** Reports whether a bound exchange has failed. It does not block. twinmem's own waits report the same
 * failures, so call it after a wait through CUDA.
 * \param bound is the bound exchange.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if a peer has failed, has destroyed its exchange or has timed
 *   out, or if the plan has been rebuilt or destroyed. The status is TWINMEM_INVALID_POINTER if a field's
 *   block has been released or resized. */
twinmem_status twinmem_bound_check(twinmem_bound bound);

/* END GENERATED */

/* ---- Reductions over whole fields ---- */

/** Says where a minimum or a maximum lies. All four numbers are -1 if no rank has a value. */
typedef struct twinmem_field_index {
  /** Locates the value in the whole domain, in indices that start at 0. On a mesh that was given by ids,
   * `index[0]` is the global id. On any other mesh it is the entry, and `index[1]` is the rank. */
  int64_t index[3];
  /** Counts the numbers at that point, from 0. The numbers within one element come first, and then each
   * dimension of components in turn. */
  int64_t component;
} twinmem_field_index;

/** Names one number to compute over all components of the values that the ranks own. Ghosts and padding are
 * never read, and a value with several owners counts once. A sum or a dot product has the same bits for any
 * decomposition, layout, side and transport. */
typedef struct twinmem_reduction {
  /** Selects the sum, the minimum, the maximum or the dot product. */
  twinmem_reduce reduce;
  /** Describes the values, which are only read. Its `scalar` must be a real or an integer type. */
  twinmem_field first;
  /** Describes the second factor of TWINMEM_DOT, which needs the type, the components, the centring and the
   * side of `first`. Other reductions leave it zero. */
  twinmem_field second;
  /** Receives the place of a minimum or a maximum, on the host or the device, unless it is NULL. Of equal
   * values, the one with the lowest index is taken, where the last axis counts most. */
  twinmem_field_index* where;
} twinmem_reduction;

/** Computes sums, dot products, minima and maxima over whole fields, in one round of messages. The call is
 * collective, and blocks for earlier work on the stream and for all ranks.
 * \param plan is a plan of any kind.
 * \param reductions lists what to compute, in the same order on every rank.
 * \param count is the number of reductions.
 * \param stream has the work that writes the fields. With no stream, the call follows all device work.
 * \param results receives a number for each reduction, on the host. Every rank gets the same bits.
 * \return TWINMEM_SUCCESS, or a failure on every rank, with the plan still working, if any rank has a bad
 *   argument or if the ranks differ. */
twinmem_status twinmem_halo_reduce(twinmem_halo_plan plan, const twinmem_reduction* reductions, size_t count,
                                   twinmem_stream stream, double* results);

/** Sets up reductions of fields at fixed addresses, whose rounds then only put work on a stream. Only the
 * start of a round reads the fields. The call is collective, and blocks.
 * \param plan is a plan of any kind, which must outlive the bound exchange's last round.
 * \param reductions lists what to compute, in the same order on every rank.
 * \param count is the number of reductions.
 * \param results is where each round writes a number for each reduction, on the host or the device.
 * \param bound receives the bound exchange.
 * \return TWINMEM_SUCCESS, or a failure on every rank, with the plan unchanged, if any rank has a bad
 *   argument or if the ranks differ. */
twinmem_status twinmem_halo_bind_reduce(twinmem_halo_plan plan, const twinmem_reduction* reductions,
                                        size_t count, double* results, twinmem_bound* bound);

/* ---- Redistributions ---- */

/** Describes this rank's part of one decomposition. */
typedef struct twinmem_layout {
  const twinmem_patch* patches; /**< Lists this rank's patches. The list is copied. */
  size_t patch_count;           /**< Counts the patches, of which there may be none. */
  int ghost[3];                 /**< Counts the ghost layers that the array of each patch has. */
} twinmem_layout;

/** Names the source and the target of one field. The two need the same element type, components and centring,
 * and may differ in side, strides and the order of their axes. An end with one patch may use `data`, and one
 * with several uses `patches`. An end at which this rank has no patches is ignored, and may be left zero. */
typedef struct twinmem_field_copy {
  twinmem_field from; /**< Has an array for each source patch, and is only read. */
  twinmem_field to;   /**< Has an array for each target patch. */
} twinmem_field_copy;

/** Plans copies from one set of patches to another. The call is collective, and blocks.
 * \param comm is any communicator.
 * \param domain describes the whole grid, and must be the same on every rank. Its `ghost` and `faces_only`
 *   are ignored. A patch may reach across a periodic edge.
 * \param from describes this rank's source patches, which must overlap no other source patch.
 * \param to describes this rank's target patches, which may overlap.
 * \param options holds the transport and the timeout, or is NULL for the defaults.
 * \param redistribution receives the new redistribution.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank if source patches overlap, if a patch reaches
 *   beyond a wall, or if the ranks' domains differ. */
twinmem_status twinmem_redistribution_create(MPI_Comm comm, const twinmem_domain* domain,
                                             const twinmem_layout* from, const twinmem_layout* to,
                                             const twinmem_plan_options* options,
                                             twinmem_redistribution* redistribution);

/** Copies some fields from their source patches to their target patches. A target cell that no source covers
 * is left alone, and ghosts are neither read nor written. The call is collective, and blocks for the other
 * ranks.
 * \param redistribution is the redistribution.
 * \param fields lists the fields, in the same order on every rank. A target may not overlap a source or
 *   another target in memory.
 * \param count is the number of fields.
 * \param stream has the work that the copy follows. The targets are complete, also on the host, once the
 *   stream has passed the call, and until then the host must not change a source. With no stream, they are
 *   complete on return.
 * \return TWINMEM_SUCCESS, or a failure on every rank, with the arrays unchanged, if any rank has a bad
 *   field or if the ranks differ. */
twinmem_status twinmem_redistribution_copy(twinmem_redistribution redistribution,
                                           const twinmem_field_copy* fields, size_t count,
                                           twinmem_stream stream);

/** Sets up a copy of fields at fixed addresses, whose rounds then only put work on a stream. Only the start
 * of a round reads the sources, so a finish on another stream can download the targets while the first
 * stream goes on to change the sources. The call is collective, and blocks.
 * \param redistribution is the redistribution, which must outlive the bound exchange's last round.
 * \param fields lists the fields, in the same order on every rank. A target may not overlap a source or
 *   another target in memory.
 * \param count is the number of fields.
 * \param bound receives the bound exchange.
 * \return TWINMEM_SUCCESS, or a failure on every rank if any rank has a bad field or if the ranks differ. */
twinmem_status twinmem_redistribution_bind(twinmem_redistribution redistribution,
                                           const twinmem_field_copy* fields, size_t count,
                                           twinmem_bound* bound);

/* BEGIN GENERATED c_declarations redistribution */

/** Destroys a redistribution. It never waits for a peer.
 * \param redistribution is the handle, which becomes null. A null handle is ignored. */
void twinmem_redistribution_destroy(twinmem_redistribution* redistribution);

/** Says which transport carries device fields to each peer of a redistribution, and why. It does not
 * block.
 * \param redistribution is the redistribution.
 * \param text receives a line for each peer.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the handle is null. */
twinmem_status twinmem_redistribution_explain(twinmem_redistribution redistribution, const char** text);

/* END GENERATED */

/* ---- Particle migration ---- */

/** Describes the positions from `lower` up to, but not including, `upper`. A box that ends on a wall
 * includes the wall. */
typedef struct twinmem_bounds {
  double lower[3]; /**< Holds the lower bound on each axis. */
  double upper[3]; /**< Holds the upper bound on each axis. */
} twinmem_bounds;

/** Describes the space in which particles move. */
typedef struct twinmem_space {
  int axes;              /**< A space has 1 to 3 axes, and the arrays' further entries are ignored. */
  twinmem_bounds bounds; /**< Covers the whole space. */
  int periodic[3];       /**< An axis wraps around if its entry is not zero. */
  int drops_strays;      /**< If this is not zero, a particle in no box is dropped, and is not an error. */
} twinmem_space;

/** Creates a migration on the current device. The call is collective, and blocks.
 * \param comm is any communicator.
 * \param options holds the transport and the timeout, or is NULL for the defaults.
 * \param migration receives the new migration.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank if any rank has a bad argument. */
twinmem_status twinmem_migration_create(MPI_Comm comm, const twinmem_plan_options* options,
                                        twinmem_migration* migration);

/** Tells every rank which boxes of space each rank owns. The call is collective, and blocks.
 * \param migration is the migration.
 * \param space describes the whole space, and must be the same on every rank.
 * \param mine lists this rank's boxes.
 * \param count is the number of this rank's boxes, which may be zero.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR on every rank if boxes overlap by more than rounding, or if
 *   the ranks' spaces differ. */
twinmem_status twinmem_migration_set_boxes(twinmem_migration migration, const twinmem_space* space,
                                           const twinmem_bounds* mine, size_t count);

/** Works out which entries leave and arrive, from a destination rank for each entry. The call is
 * collective, and blocks for earlier work on the stream and for the other ranks.
 * \param migration is the migration.
 * \param ranks holds each entry's destination, or -1 to drop the entry. It is on the host or the device.
 * \param count is the number of entries on this rank.
 * \param stream has the work that writes `ranks`. With no stream, the call waits for the device.
 * \param new_count receives the number of entries that this rank has after the move, unless it is NULL.
 * \return TWINMEM_SUCCESS, or a failure on every rank if any rank has a bad argument. */
twinmem_status twinmem_migration_prepare(twinmem_migration migration, const int* ranks, size_t count,
                                         twinmem_stream stream, size_t* new_count);

/** Works out which entries leave and arrive, from their positions and the boxes of
 * twinmem_migration_set_boxes. The call is collective, and blocks for earlier work on the stream and for
 * the other ranks.
 * \param migration is the migration.
 * \param positions lists a field for each axis, or one field that holds all axes. They are all `float` or
 *   all `double`. Positions are wrapped in place on periodic axes, and must then be moved like any other
 *   field.
 * \param field_count is the number of fields in `positions`.
 * \param count is the number of entries on this rank.
 * \param stream has the work that writes the positions. With no stream, the call waits for the device.
 * \param new_count receives the number of entries that this rank has after the move, unless it is NULL.
 * \return TWINMEM_SUCCESS, or a failure on every rank if any rank has a bad argument, or has a position
 *   in no box and does not drop strays. */
twinmem_status twinmem_migration_prepare_positions(twinmem_migration migration,
                                                   const twinmem_field* positions, size_t field_count,
                                                   size_t count, twinmem_stream stream, size_t* new_count);

/** Moves the entries of some fields in place, as the last preparation has worked out. It may be called
 * again for more fields. The call is collective, and blocks for the peers.
 * \param migration is the migration.
 * \param fields lists the fields. Each array has room for the larger of the old and the new count.
 * \param count is the number of fields.
 * \param stream is the stream that the packing and the unpacking run on. With no stream, the call waits
 *   for the device, and is complete on return.
 * \return TWINMEM_SUCCESS, or a failure on every rank, with the arrays unchanged, if any rank has a bad
 *   field. */
twinmem_status twinmem_migration_move(twinmem_migration migration, const twinmem_field* fields, size_t count,
                                      twinmem_stream stream);

/* BEGIN GENERATED c_declarations migration */

/** Destroys a migration. It never waits for a peer.
 * \param migration is the handle, which becomes null. A null handle is ignored. */
void twinmem_migration_destroy(twinmem_migration* migration);

/** Says which transport carries device fields to each peer of a migration, and why. It does not block.
 * \param migration is the migration.
 * \param text receives a line for each peer.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the handle is null. */
twinmem_status twinmem_migration_explain(twinmem_migration migration, const char** text);

/* END GENERATED */

/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
