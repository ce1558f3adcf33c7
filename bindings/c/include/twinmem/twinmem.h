/** \file
 * Declares the C interface (C99) for memory, copies, streams and reports. These rules hold for every call:
 *
 * - A **block** is one allocation, which may have a host side and a device side. Its device side is also
 *   called its **mirror**. An address on either side names the block.
 * - A size is in bytes unless its comment says elements, and results come last.
 * - Zero is the default of every member of a struct of options, so initialise each with `= {0}` or with
 *   designators.
 * - A call that is refused changes nothing, and twinmem_error_message says why. Besides the failures that it
 *   lists, a call returns TWINMEM_ERROR if a required pointer is NULL, if an enumerator is unknown, if
 *   twinmem cannot start, or if the device has failed.
 * - Text that a call returns through `text` is valid until the same thread's next such call. */
#ifndef TWINMEM_TWINMEM_H
#define TWINMEM_TWINMEM_H

/* In twinmem's sources, the parts that are marked GENERATED come from bindings/interface.toml. */

#include <stddef.h>

#include <twinmem/version.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming): this is C */

/* ---- Enumerations and handles ---- */

/* BEGIN GENERATED c_types core */

/** Says whether a call has succeeded, or why it has failed. */
typedef enum twinmem_status {
  TWINMEM_SUCCESS,         /**< The call has succeeded. */
  TWINMEM_ERROR,           /**< The call has failed for a reason that has no status of its own. */
  TWINMEM_INVALID_POINTER, /**< An address is unknown, or a range overlaps or overruns a block. */
  TWINMEM_OUT_OF_MEMORY    /**< Memory or a budget has run out, or a size has overflowed. */
} twinmem_status;

/** Says what memory a block has on each side. */
typedef enum twinmem_kind {
  TWINMEM_KIND_DEFAULT,      /**< Uses the setting TWINMEM_KIND, which by default is pinned memory. */
  TWINMEM_KIND_HOST_ALIGNED, /**< Uses pageable host memory, with a mirror on the device. */
  TWINMEM_KIND_HOST_PINNED,  /**< Uses pinned host memory, with a mirror on the device. */
  TWINMEM_KIND_DEVICE,       /**< Uses device memory only, so allocation gives a device address. */
  TWINMEM_KIND_UNIFIED,      /**< Uses managed memory, whose pages migrate under one address. */
  TWINMEM_KIND_MAPPED,       /**< Uses pinned host memory that kernels access in place. */
  TWINMEM_KIND_HOST_ONLY,    /**< Uses pageable host memory, with no mirror. */
  TWINMEM_KIND_SYSTEM        /**< Uses plain host memory that a coherent device accesses in place. */
} twinmem_kind;

/** Says when a block that has a mirror holds device memory. */
typedef enum twinmem_mirror {
  TWINMEM_MIRROR_EAGER,    /**< Holds device memory from allocation to release. */
  TWINMEM_MIRROR_LAZY,     /**< Holds device memory from the first use on the device. */
  TWINMEM_MIRROR_EVICTABLE /**< Holds device memory while in use, and until the room is needed. */
} twinmem_mirror;

/** Names one of a block's two copies. */
typedef enum twinmem_side {
  TWINMEM_HOST,  /**< Selects the copy in host memory. */
  TWINMEM_DEVICE /**< Selects the copy in device memory. */
} twinmem_side;

/** Says what a tracked access is about to do. */
typedef enum twinmem_access {
  TWINMEM_READ,      /**< Only reads the range, so the other side stays current. */
  TWINMEM_WRITE,     /**< Overwrites the whole range, so the old contents are not copied. */
  TWINMEM_READ_WRITE /**< Reads and writes the range. */
} twinmem_access;

/** Says what an address points into. */
typedef enum twinmem_memory_type {
  TWINMEM_MEMORY_NULL,     /**< The address is null. */
  TWINMEM_MEMORY_PAGEABLE, /**< The address is in ordinary host memory. */
  TWINMEM_MEMORY_PINNED,   /**< The address is in page-locked host memory. */
  TWINMEM_MEMORY_DEVICE,   /**< The address is in a device's memory. */
  TWINMEM_MEMORY_UNIFIED   /**< The address is in managed memory. */
} twinmem_memory_type;

/** Gives a hint for managed memory. A preferred location replaces the previous one, and the other hints
 * add up. */
typedef enum twinmem_advice {
  TWINMEM_ADVICE_NONE,       /**< Clears all advice. */
  TWINMEM_PREFER_HOST,       /**< Makes the host the pages' preferred location. */
  TWINMEM_PREFER_DEVICE,     /**< Makes the device the pages' preferred location. */
  TWINMEM_READ_MOSTLY,       /**< Gives a copy of a page to each processor that reads it. */
  TWINMEM_ACCESSED_BY_HOST,  /**< Keeps the pages mapped on the host, wherever they are. */
  TWINMEM_ACCESSED_BY_DEVICE /**< Keeps the pages mapped on the device, wherever they are. */
} twinmem_advice;

/** Names the runtime whose `present` and `map` clauses are to find a block's mirror. */
typedef enum twinmem_directives {
  TWINMEM_NO_DIRECTIVES, /**< Maps the block in no runtime. */
  TWINMEM_OPENACC,       /**< Maps the block in the program's OpenACC runtime. */
  TWINMEM_OPENMP         /**< Maps the block in the program's OpenMP offload runtime. */
} twinmem_directives;

/** Selects the format of a report. */
typedef enum twinmem_format {
  TWINMEM_TABLE, /**< Formats the report as tables, for people. */
  TWINMEM_JSON   /**< Formats the report as JSON, whose keys later releases keep. */
} twinmem_format;

/** Refers to a point on a stream. An event that has never been recorded counts as complete. */
typedef struct twinmem_event_object* twinmem_event;

/** Refers to stream work that is recorded once and launched many times. One thread uses a graph at a time. */
typedef struct twinmem_graph_object* twinmem_graph;

/** Refers to a named pool, which has its own memory and its own budget. */
typedef struct twinmem_pool_object* twinmem_pool;

/** Refers to a scope, which owns the blocks of one solver or module. A scope is thread-safe. */
typedef struct twinmem_scope_object* twinmem_scope;

/** Refers to a group of small objects that share pages and move together. A group is thread-safe. */
typedef struct twinmem_group_object* twinmem_group;

/* END GENERATED */

/** Holds a `cudaStream_t`, or a stream from twinmem_stream_create. NULL means "no stream", and not CUDA's
 * default stream: a call with no stream waits for all earlier work on the device, and is complete on
 * return. */
typedef struct CUstream_st* twinmem_stream;

/* ---- Errors, initialisation and devices ---- */

/** Explains the calling thread's last failure. It does not block.
 * \return A message that is valid until the thread's next failure, or an empty string if the thread has
 *   had none. */
const char* twinmem_error_message(void);

/** Receives one warning. It may call twinmem, unless the warning is about work from
 * twinmem_stream_enqueue.
 * \param line is the warning, which is valid until the handler returns.
 * \param argument is the pointer that was given to twinmem_set_warning_handler. */
typedef void (*twinmem_warning_handler)(const char* line, void* argument);

/** Sends warnings, such as those of leaks and unknown settings, to a function in place of standard error.
 * It does not block.
 * \param handler is the function, or NULL to print to standard error again.
 * \param argument is passed to each call of the handler.
 * \return TWINMEM_SUCCESS, or TWINMEM_OUT_OF_MEMORY if the handler cannot be stored. */
twinmem_status twinmem_set_warning_handler(twinmem_warning_handler handler, void* argument);

/** Starts twinmem with the settings of the environment, unless it is already running. The call is
 * optional, and finds a bad setting early. It blocks while the backend starts.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if a setting is bad, or if the backend is not available. */
twinmem_status twinmem_initialize(void);

/** Starts twinmem with settings of your own, which the environment overrides. It blocks while the backend
 * starts.
 * \param settings lists lines such as "device_budget = 4 GiB". Names and values are those of the
 *   environment variables, with or without the prefix `TWINMEM_`. An empty value is unset, and a blank
 *   line is skipped.
 * \param count is the number of lines.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if a setting is bad, if the backend is not available, or if
 *   twinmem is already running with other settings. */
twinmem_status twinmem_initialize_with(const char* const* settings, size_t count);

/** Blocks until all devices are idle, warns of live blocks, and frees unused pool memory. The call is
 * optional and may be repeated, and live blocks stay usable.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if a device has failed. */
twinmem_status twinmem_finalize(void);

/** Names the backend. It blocks only to start twinmem.
 * \param name receives "cuda", "cpu" or "sim", which is never freed.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if twinmem cannot start. */
twinmem_status twinmem_backend(const char** name);

/** Counts the devices that this process sees. It blocks only to start twinmem.
 * \param count receives the number of devices, which is 1 on the `cpu` backend.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if twinmem cannot start. */
twinmem_status twinmem_device_count(int* count);

/** Finds the calling thread's device, which on `cuda` is that of `cudaGetDevice`. It blocks only to start
 * twinmem.
 * \param device receives the device's number.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if twinmem cannot start. */
twinmem_status twinmem_current_device(int* device);

/** Sets the calling thread's device, as `cudaSetDevice` does. It does not wait for device work.
 * \param device is the device's number, from 0.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if there is no such device. */
twinmem_status twinmem_set_device(int device);

/* ---- Streams, events and graphs ---- */

/** Creates a non-blocking stream on the current device. twinmem knows this stream's lifetime, so
 * allocation and tracked access on it need no events. The stream does not wait for CUDA's default
 * stream, and the default stream does not wait for it. The call does not block.
 * \param stream receives the new stream, which is a `cudaStream_t` on the `cuda` backend.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the device cannot create a stream. */
twinmem_status twinmem_stream_create(twinmem_stream* stream);

/** Blocks until a stream's work is complete, and destroys the stream.
 * \param stream comes from twinmem_stream_create. A null stream is ignored.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the stream is not a live one from twinmem_stream_create. */
twinmem_status twinmem_stream_destroy(twinmem_stream stream);

/** Promises that a stream of your own lives until twinmem_stream_give_back, which makes it as cheap to use
 * as one from twinmem_stream_create. The call does not block.
 * \param stream is a `cudaStream_t`. A null stream is ignored.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the stream is twinmem's own, or is already borrowed. */
twinmem_status twinmem_stream_borrow(twinmem_stream stream);

/** Ends the promise of twinmem_stream_borrow. Call it before you destroy the stream. It does not block,
 * and the stream's work need not be complete.
 * \param stream is the borrowed stream. A null stream is ignored.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the stream is not borrowed. */
twinmem_status twinmem_stream_give_back(twinmem_stream stream);

/** Blocks until a stream's work is complete.
 * \param stream is the stream to wait for. With no stream, the call waits for all work on the device.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if a kernel or a bound exchange on the stream has failed, or
 *   if the stream is being captured. */
twinmem_status twinmem_stream_wait(twinmem_stream stream);

/** Runs a host function in stream order, as `cudaLaunchHostFunc` does. On `sim`, this is how a kernel
 * runs. The call does not block if it has a stream.
 * \param stream is the stream to run it on. With no stream, the call waits for the device, and then runs
 *   the function.
 * \param host_work is the function, which must call neither CUDA nor twinmem.
 * \param argument is passed to the function, and must stay valid until the function has run.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the function is null or the device has failed. */
twinmem_status twinmem_stream_enqueue(twinmem_stream stream, void (*host_work)(void*), void* argument);

/** Creates an event that has not been recorded. It does not block.
 * \param event receives the new event.
 * \return TWINMEM_SUCCESS, or TWINMEM_OUT_OF_MEMORY if there is no room for the event. */
twinmem_status twinmem_event_create(twinmem_event* event);

/* BEGIN GENERATED c_declarations event */

/** Destroys an event. It does not block.
 * \param event is the handle, which becomes null. A null handle is ignored. */
void twinmem_event_destroy(twinmem_event* event);

/** Records an event on a stream, as cudaEventRecord does. It does not block if it has a stream.
 * \param event is the event.
 * \param stream is the stream to record on. With no stream, the event follows all device work, and the
 *   call may block.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the handle is null or the device has failed. */
twinmem_status twinmem_event_record(twinmem_event event, twinmem_stream stream);

/** Tests whether the work before an event is complete. It does not block.
 * \param event is the event.
 * \param done is set to true if that work is complete.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if that work has failed. */
twinmem_status twinmem_event_done(twinmem_event event, int* done);

/** Blocks until the work before an event is complete.
 * \param event is the event.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if that work has failed. */
twinmem_status twinmem_event_wait(twinmem_event event);

/** Makes later work on a stream wait for an event, like `cudaStreamWaitEvent`. It does not block if it has
 * a stream.
 * \param event is the event.
 * \param stream is the stream that waits. With no stream, the host waits.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the stream is in a CUDA capture of your own, and the event
 *   was not recorded in that capture. */
twinmem_status twinmem_event_order(twinmem_event event, twinmem_stream stream);

/* END GENERATED */

/** Calls a function once, and records the work that it puts on a stream, without running that work.
 * Kernels, syncs of pinned blocks, copies, fills and bound exchanges can be recorded. Waits, tracked
 * access and calls with no stream cannot. The call does not wait for device work.
 * \param stream is the stream to record.
 * \param work is the function, which returns TWINMEM_SUCCESS or the status of a call that has failed. On
 *   `cpu`, each launch calls the function instead.
 * \param argument is passed to the function. On `cpu`, it must outlive the graph.
 * \param graph receives the new graph.
 * \return TWINMEM_SUCCESS, or the status with which `work` has failed. On `cpu`, the launch reports that
 *   status. */
twinmem_status twinmem_graph_create(twinmem_stream stream, twinmem_status (*work)(void*), void* argument,
                                    twinmem_graph* graph);

/* BEGIN GENERATED c_declarations graph */

/** Destroys a graph. It does not block, and launches that are pending still run.
 * \param graph is the handle, which becomes null. A null handle is ignored. */
void twinmem_graph_destroy(twinmem_graph* graph);

/** Queues a graph's work after the graph's previous launch. It does not block if it has a stream.
 * \param graph is the graph.
 * \param stream is any stream of the graph's device. With no stream, the launch follows all device work,
 *   and is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER, with nothing run, if a block that twinmem's calls
 *   in the graph use has been released or resized. */
twinmem_status twinmem_graph_launch(twinmem_graph graph, twinmem_stream stream);

/* END GENERATED */

/* ---- Allocating, adopting and releasing ---- */

/** Holds the options for allocating or adopting a block. */
typedef struct twinmem_alloc_options {
  twinmem_kind kind;          /**< Says what memory the block has on each side. */
  const char* label;          /**< Names the block in errors and in the report. The text is copied. */
  twinmem_stream stream;      /**< The block is ready for this stream, or with no stream for any. */
  size_t alignment;           /**< Both sides are aligned to this power of two, by default 256. */
  twinmem_mirror mirror;      /**< Says when the block holds device memory. */
  const int* device;          /**< Points to the device's number. The default is the current device. */
  twinmem_pool pool;          /**< The memory comes from this pool, by default from the shared pools. */
  twinmem_scope scope;        /**< This scope owns the block. An adopted block cannot have one. */
  twinmem_directives present; /**< Maps the block in OpenACC or OpenMP, as twinmem_make_present does. */
} twinmem_alloc_options;

/** Describes an array whose rows are padded. On either side, row y of plane z starts
 * `(z * extents[1] + y) * pitch` bytes after the first element. */
typedef struct twinmem_pitched {
  void* data;           /**< Points to the first element. */
  size_t pitch;         /**< Counts the bytes from one row to the next. */
  size_t element_bytes; /**< Holds the size of one element. */
  size_t extents[3];    /**< Counts the elements on each axis, with axis 0 fastest. */
} twinmem_pitched;

/** Allocates an uninitialised block. It may block for released memory instead of growing a pool.
 * \param count is the number of elements. As with `calloc`, the size has two factors so that an overflow
 *   is caught.
 * \param element_bytes is the size of one element in bytes.
 * \param options holds the options, or is NULL for the defaults.
 * \param result receives the host address, or the device address for TWINMEM_KIND_DEVICE, or NULL for a
 *   size of zero.
 * \return TWINMEM_SUCCESS, or TWINMEM_OUT_OF_MEMORY if trimming and eviction cannot make room, or
 *   TWINMEM_ERROR for options that do not go together. */
twinmem_status twinmem_allocate(size_t count, size_t element_bytes, const twinmem_alloc_options* options,
                                void** result);

/** Allocates an uninitialised array of up to three dimensions, in which every row has the options'
 * alignment. It may block for released memory instead of growing a pool.
 * \param extents holds the number of elements on each axis, with axis 0 fastest. An unused axis has 1.
 * \param element_bytes is the size of one element in bytes.
 * \param options holds the options, or is NULL for the defaults.
 * \param result receives the array. Release its `data`.
 * \return TWINMEM_SUCCESS, or TWINMEM_OUT_OF_MEMORY if there is no room or the size overflows, or
 *   TWINMEM_ERROR for options that do not go together. */
twinmem_status twinmem_allocate_pitched(const size_t extents[3], size_t element_bytes,
                                        const twinmem_alloc_options* options, twinmem_pitched* result);

/** Gives host memory that you own a mirror, and copies nothing. The memory must stay in place until
 * twinmem_release. The call may block for released memory instead of growing a pool.
 * \param host is the first byte of your memory.
 * \param bytes is the size of your memory.
 * \param options holds the options, or is NULL for the defaults. The memory is pinned in place only for
 *   TWINMEM_KIND_HOST_PINNED and TWINMEM_KIND_MAPPED.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER if the memory overlaps a block,
 *   TWINMEM_OUT_OF_MEMORY if there is no room for the mirror, or TWINMEM_ERROR if the options name a
 *   scope. */
twinmem_status twinmem_adopt(void* host, size_t bytes, const twinmem_alloc_options* options);

/** Registers a host array and a device array that you own as the two sides of one block. It copies
 * nothing, and does not wait for device work.
 * \param host is the first byte of the host array.
 * \param device is the first byte of the device array.
 * \param bytes is the size of each array.
 * \param options holds the options, or is NULL for the defaults.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER if either array overlaps a block, or TWINMEM_ERROR
 *   if the options name a scope. */
twinmem_status twinmem_adopt_pair(void* host, void* device, size_t bytes,
                                  const twinmem_alloc_options* options);

/** Moves a block to a new block of another size, and keeps the contents of both sides. It blocks until the
 * device is idle. If it fails, the old block is intact.
 * \param ptr points to the block's address, which is replaced by the new address. If that address is NULL,
 *   the call allocates a block with the default options.
 * \param count is the new number of elements.
 * \param element_bytes is the size of one element in bytes.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless twinmem_allocate or this call gave the address,
 * or TWINMEM_OUT_OF_MEMORY if there is no room. */
twinmem_status twinmem_resize(void** ptr, size_t count, size_t element_bytes);

/** Releases a block, whose memory is reused after its last use. The call does not wait for that use,
 * unless the memory was adopted: its owner may then free it on return.
 * \param ptr is the block's first byte, on either side. NULL is ignored.
 * \param stream is the stream of the block's last use. With no stream, that use may be on any stream.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the address is the first byte of a live
 *   block. */
twinmem_status twinmem_release(const void* ptr, twinmem_stream stream);

/** Returns unused pool memory to the driver and the OS. It blocks for the last uses of released blocks and
 * of destroyed exchanges.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if a device has failed. */
twinmem_status twinmem_trim(void);

/* ---- Pools, scopes and groups ---- */

/** Describes what a pool holds of one type of memory. */
typedef struct twinmem_pool_usage {
  size_t reserved_bytes;     /**< Counts the bytes that the pool has taken from the driver or the OS. */
  size_t free_bytes;         /**< Counts the free bytes, some of which may be waiting for a stream. */
  size_t largest_free_bytes; /**< Holds the size of the largest free piece. */
  size_t blocks;             /**< Counts the pieces that are in use or free. */
  size_t free_blocks;        /**< Counts the pieces that are free. */
} twinmem_pool_usage;

/** Creates a named pool, which reserves no memory yet. The call does not block.
 * \param label names the pool in errors and in the report, or is NULL. The text is copied.
 * \param budget is the limit in bytes for each type of memory on each device, or zero for no limit. The
 *   process's budgets apply as well.
 * \param pool receives the new pool.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if twinmem cannot start. */
twinmem_status twinmem_pool_create(const char* label, size_t budget, twinmem_pool* pool);

/** Measures what a pool holds of one type of memory, over all devices. It does not block.
 * \param pool is the pool.
 * \param type is the type of memory. On `cpu`, all memory is TWINMEM_MEMORY_PAGEABLE.
 * \param usage receives the figures.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the handle is null or the type is unknown. */
twinmem_status twinmem_pool_get_usage(twinmem_pool pool, twinmem_memory_type type, twinmem_pool_usage* usage);

/* BEGIN GENERATED c_declarations pool */

/** Destroys a pool, and frees its memory, which may block for the last uses of its released blocks. Blocks
 * that are still live get a warning, and stay usable.
 * \param pool is the handle, which becomes null. A null handle is ignored. */
void twinmem_pool_destroy(twinmem_pool* pool);

/** Frees a pool's unused memory. It blocks for the last uses of the pool's released blocks.
 * \param pool is the pool.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the handle is null or the device has failed. */
twinmem_status twinmem_pool_trim(twinmem_pool pool);

/* END GENERATED */

/** Creates a scope that owns no blocks yet. The call does not block.
 * \param label names the scope, and those of its blocks that have no label, or is NULL. The text is
 *   copied.
 * \param reports_leftovers says what destroying the scope does with the blocks that it still owns. If
 *   true, a warning names them and they stay live. If false, they are released.
 * \param scope receives the new scope.
 * \return TWINMEM_SUCCESS, or TWINMEM_OUT_OF_MEMORY if there is no room for the scope. */
twinmem_status twinmem_scope_create(const char* label, int reports_leftovers, twinmem_scope* scope);

/** Releases one of a scope's blocks. It does not wait for the block's last use.
 * \param scope is the scope that owns the block.
 * \param ptr is the block's first byte.
 * \param stream is the stream of the block's last use. With no stream, that use may be on any stream.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER if the scope does not own the block. */
twinmem_status twinmem_scope_release(twinmem_scope scope, const void* ptr, twinmem_stream stream);

/* BEGIN GENERATED c_declarations scope */

/** Destroys a scope. It releases the blocks that the scope still owns, or warns of them if the scope was
 * created with `reports_leftovers`. It does not wait for their last uses.
 * \param scope is the handle, which becomes null. A null handle is ignored. */
void twinmem_scope_destroy(twinmem_scope* scope);

/** Counts the blocks that a scope owns. It does not block.
 * \param scope is the scope.
 * \param blocks receives the number of blocks.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the handle is null. */
twinmem_status twinmem_scope_size(twinmem_scope scope, size_t* blocks);

/* END GENERATED */

/** Holds the options for creating a group. */
typedef struct twinmem_group_options {
  twinmem_kind kind; /**< Says what memory the pages have on each side. */
  size_t page_size;  /**< Pages have this size, a power of two up to 1 GiB, by default 64 KiB. */
  const char* label; /**< Names the group in errors and in the report. The text is copied. */
  size_t alignment;  /**< Every object has at least this alignment, which is at most the page size. */
  const int* device; /**< Points to the device's number. The default is the current device. */
  twinmem_pool pool; /**< The pages come from this pool, by default from the shared pools. */
} twinmem_group_options;

/** Creates a group that has no objects yet. The call does not block.
 * \param options holds the options, or is NULL for the defaults.
 * \param group receives the new group.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR for a bad page size or alignment. */
twinmem_status twinmem_group_create(const twinmem_group_options* options, twinmem_group* group);

/** Allocates an uninitialised object in a group's pages. Its address works wherever twinmem takes one. The
 * call may block for released memory if the group needs more pages.
 * \param group is the group.
 * \param count is the number of elements.
 * \param element_bytes is the size of one element in bytes.
 * \param alignment is a power of two in bytes, or zero for an alignment that suits any type of that size.
 * \param result receives the object's address, or NULL for a size of zero.
 * \return TWINMEM_SUCCESS, or TWINMEM_OUT_OF_MEMORY if there is no room, or TWINMEM_ERROR inside a graph. */
twinmem_status twinmem_group_allocate(twinmem_group group, size_t count, size_t element_bytes,
                                      size_t alignment, void** result);

/** Releases one object of a group. It does not wait, and work on any stream may still be using the object.
 * \param group is the group.
 * \param ptr is the object's first byte, on either side.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the address is the first byte of one of the
 *   group's objects. */
twinmem_status twinmem_group_release(twinmem_group group, const void* ptr);

/** Copies all the pages that a group has in use to one side. Do not touch any of its objects until the
 * stream has passed the copy. With a stream, the call may block only for pageable memory.
 * \param group is the group.
 * \param side is the side to copy to.
 * \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the handle is null or the side is unknown. */
twinmem_status twinmem_group_move_to(twinmem_group group, twinmem_side side, twinmem_stream stream);

/** Moves all the pages that a group has in use to a given device. With a stream, the call may block only
 * for pageable memory.
 * \param group is the group.
 * \param device is the device's number. Only a unified, system or mapped group can move to another device
 *   than its own.
 * \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if there is no such device, or if the group cannot move
 *   there. */
twinmem_status twinmem_group_move_to_device(twinmem_group group, int device, twinmem_stream stream);

/** Gives a hint for all present and future pages of a unified or system group. Groups of other kinds
 * ignore it. The call does not block.
 * \param group is the group.
 * \param advice is the hint.
 * \param device points to the number of the device that the hint is about, or is NULL for the group's
 *   device.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the advice or the device is unknown. */
twinmem_status twinmem_group_advise(twinmem_group group, twinmem_advice advice, const int* device);

/* BEGIN GENERATED c_declarations group */

/** Destroys a group, and releases all its objects. It does not wait for their last uses.
 * \param group is the handle, which becomes null. A null handle is ignored. */
void twinmem_group_destroy(twinmem_group* group);

/** Releases every object of a group. It does not wait for their last uses.
 * \param group is the group.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the handle is null. */
twinmem_status twinmem_group_clear(twinmem_group group);

/** Counts the pages that a group has in use. It does not block.
 * \param group is the group.
 * \param pages receives the number of pages.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the handle is null. */
twinmem_status twinmem_group_pages(twinmem_group group, size_t* pages);

/* END GENERATED */

/* ---- Looking up addresses ---- */

/** Describes a block. */
typedef struct twinmem_block {
  void* host;        /**< Points to the first byte on the host, or is NULL if there is no host side. */
  void* device;      /**< Points to the first byte on the device, or is NULL if there is none at present. */
  size_t bytes;      /**< Holds the size that was requested. */
  twinmem_kind kind; /**< Holds the kind after any fallback, and never TWINMEM_KIND_DEFAULT. */
  int device_id;     /**< Holds the number of the block's device. */
} twinmem_block;

/** Translates an address to the device side of its block. It copies nothing, and does not block.
 * \param ptr is any address in a block, on either side.
 * \return The address of the same byte on the device, or NULL if `ptr` is unknown or its block has no
 *   device side at present. */
void* twinmem_device_ptr(const void* ptr);

/** Translates an address to the host side of its block. It copies nothing, and does not block.
 * \param ptr is any address in a block, on either side.
 * \return The address of the same byte on the host, or NULL if `ptr` is unknown or its block has no host
 *   side. */
void* twinmem_host_ptr(const void* ptr);

/** Looks up the block that holds an address. It does not block.
 * \param ptr is any address in the block, on either side.
 * \param block receives the block's description.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER if no live block holds the address. */
twinmem_status twinmem_find(const void* ptr, twinmem_block* block);

/** Looks up the label of a block. It does not block.
 * \param ptr is any address in the block, on either side.
 * \param text receives the label, which is empty if the block has none.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER if no live block holds the address. */
twinmem_status twinmem_label(const void* ptr, const char** text);

/** Finds the type of memory that an address points into. It does not block.
 * \param ptr is any address, which need not be twinmem's.
 * \param type receives the type. On `cpu`, all memory is TWINMEM_MEMORY_PAGEABLE.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if twinmem cannot start. */
twinmem_status twinmem_classify(const void* ptr, twinmem_memory_type* type);

/* ---- Explicit copies ---- */

/** Describes one range of a batch. */
typedef struct twinmem_region {
  const void* data; /**< Points to the first byte, on either side. */
  size_t bytes;     /**< Holds the size, which may be zero. */
} twinmem_region;

/** Describes a box of a dense array, in elements, with axis 0 fastest. Trailing axes that are zero in all
 * three members are unused. */
typedef struct twinmem_box {
  size_t extents[3]; /**< Holds the size of the whole array, padding included. */
  size_t first[3];   /**< Holds the box's lowest index on each axis. */
  size_t count[3];   /**< Holds the box's size on each axis. */
} twinmem_box;

/** Copies a range from the host to its mirror, whether it has changed or not. Do not touch the range until
 * the stream has passed the copy. With a stream, the call may block only for pageable memory.
 * \param host is the first byte of the range.
 * \param bytes is the size of the range in bytes.
 * \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the range lies in a block that has both
 *   sides. */
twinmem_status twinmem_to_device(const void* host, size_t bytes, twinmem_stream stream);

/** Copies a range from its mirror to the host, whether it has changed or not. Wait for the stream before
 * you read the range. With a stream, the call may block only for pageable memory.
 * \param host is the first byte of the range.
 * \param bytes is the size of the range in bytes.
 * \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the range lies in a block that has both
 *   sides. */
twinmem_status twinmem_to_host(void* host, size_t bytes, twinmem_stream stream);

/** Copies many ranges from the host to their mirrors, more cheaply than separate calls do. With a stream,
 * the call may block only for pageable memory.
 * \param regions lists the ranges.
 * \param count is the number of ranges.
 * \param stream is the stream that the copies run on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER, with nothing copied, unless each range lies in a
 *   block that has both sides. */
twinmem_status twinmem_to_device_batch(const twinmem_region* regions, size_t count, twinmem_stream stream);

/** Copies many ranges from their mirrors to the host, more cheaply than separate calls do. With a stream,
 * the call may block only for pageable memory.
 * \param regions lists the ranges.
 * \param count is the number of ranges.
 * \param stream is the stream that the copies run on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER, with nothing copied, unless each range lies in a
 *   block that has both sides. */
twinmem_status twinmem_to_host_batch(const twinmem_region* regions, size_t count, twinmem_stream stream);

/** Copies a box of a dense array from the host to its mirror. With a stream, the call may block only for
 * pageable memory.
 * \param host is the first element of the whole array.
 * \param element_bytes is the size of one element in bytes.
 * \param box holds the array's extents and the part to copy.
 * \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the box lies in a block that has both sides.
 *   The call also fails if the box leaves its extents. */
twinmem_status twinmem_to_device_box(const void* host, size_t element_bytes, const twinmem_box* box,
                                     twinmem_stream stream);

/** Copies a box of a dense array from its mirror to the host. With a stream, the call may block only for
 * pageable memory.
 * \param host is the first element of the whole array.
 * \param element_bytes is the size of one element in bytes.
 * \param box holds the array's extents and the part to copy.
 * \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the box lies in a block that has both sides.
 *   The call also fails if the box leaves its extents. */
twinmem_status twinmem_to_host_box(void* host, size_t element_bytes, const twinmem_box* box,
                                   twinmem_stream stream);

/** Copies the elements of a pitched array, or a box of them, to one side. With a stream, the call may
 * block only for pageable memory.
 * \param array comes from twinmem_allocate_pitched.
 * \param to is the side to copy to.
 * \param first holds the box's lowest index on each of three axes.
 * \param count holds the box's size on each of three axes. If `first` and `count` are both NULL, the
 *   whole array is copied.
 * \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the array lies in a block that has both
 *   sides. The call also fails if the box leaves the array. */
twinmem_status twinmem_sync_pitched(const twinmem_pitched* array, twinmem_side to, const size_t* first,
                                    const size_t* count, twinmem_stream stream);

/** Copies between two ranges that do not overlap. Each address says its own side, and need not be
 * twinmem's. With a stream, the call may block only for pageable memory.
 * \param to is the first byte of the destination.
 * \param from is the first byte of the source.
 * \param bytes is the number of bytes to copy.
 * \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER if a range starts in a block and runs past its end. */
twinmem_status twinmem_copy(void* to, const void* from, size_t bytes, twinmem_stream stream);

/** Sets every element of a range to one value. The call does not block if it has a stream.
 * \param to is the first element, on the side to fill.
 * \param count is the number of elements.
 * \param element_bytes is the size of one element, which is at most 1,024 bytes.
 * \param value points to one element, which is read before the call returns.
 * \param stream is the stream that the fill runs on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER if the range starts in a block and runs past its
 *   end, or TWINMEM_ERROR if the element is too large. */
twinmem_status twinmem_fill(void* to, size_t count, size_t element_bytes, const void* value,
                            twinmem_stream stream);

/** Gives a hint for the pages of a unified or system range, which lasts until its block is released.
 * Blocks of other kinds ignore it. The call does not block.
 * \param ptr is the first byte of the range.
 * \param bytes is the size of the range in bytes.
 * \param advice is the hint.
 * \param device points to the number of the device that the hint is about, or is NULL for the block's
 *   device.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the range lies in a block. */
twinmem_status twinmem_advise(const void* ptr, size_t bytes, twinmem_advice advice, const int* device);

/** Makes a pointer inside a mirrored block hold the right address on each side, through syncs and resizes.
 * The block that it points to gets a mirror, but is not copied. The call blocks until the device is idle.
 * \param member is the host address of the pointer itself.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the pointer lies in a block that has both
 *   sides, and points into a block that the device can use. The status is TWINMEM_ERROR if a CUDA capture
 *   of your own has synced the pointer. */
twinmem_status twinmem_attach(const void* member);

/** Makes an attached pointer plain data again, with the host's value on both sides. It blocks until the
 * device is idle.
 * \param member is the host address of the pointer itself.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER if the pointer is not attached. */
twinmem_status twinmem_detach(const void* member);

/** Tells check mode that the program means the two sides of a block to hold different values, so that it
 * reports no forgotten sync of that block. The setting TWINMEM_SIDES_MAY_DIFFER does the same by label.
 * \param ptr is any address in either side of the block. NULL is ignored.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER if no block is there. */
twinmem_status twinmem_let_sides_differ(const void* ptr);

/* ---- Tracked access ---- */

/** Represents an open tracked access, which covers the work that is put on its stream until
 * twinmem_end_access. */
typedef struct twinmem_device_access {
  void* data;   /**< Points to the range on the device, for this access's work alone. */
  void* handle; /**< Only twinmem uses this member. */
} twinmem_device_access;

/** Opens a tracked access on the device. It copies what is stale there, and orders the stream behind
 * conflicting work. With a stream, the call may block only for pageable memory or to evict other mirrors.
 * \param host is the first byte of the range.
 * \param bytes is the size of the range in bytes.
 * \param access says whether your work reads the range, overwrites it, or does both.
 * \param stream is the stream that your work goes on. With no stream, the range is ready on return, and
 *   the access covers work on any stream.
 * \param opened receives the device address. Pass it to twinmem_end_access after you have queued your
 *   work.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the range lies in a block that has a device
 *   side, TWINMEM_OUT_OF_MEMORY if there is no room for its mirror, or TWINMEM_ERROR during a capture. */
twinmem_status twinmem_on_device(const void* host, size_t bytes, twinmem_access access, twinmem_stream stream,
                                 twinmem_device_access* opened);

/** Ends a tracked access on the device. Later accesses that conflict with it wait for the work that is on
 * its stream so far. The call does not block, and cannot fail.
 * \param opened comes from twinmem_on_device. It is cleared, so ending it again does nothing. */
void twinmem_end_access(twinmem_device_access* opened);

/** Makes a tracked access on the host. It blocks for conflicting device work, and copies what is stale on
 * the host.
 * \param host is the first byte of the range.
 * \param bytes is the size of the range in bytes.
 * \param access says whether you will read the range, overwrite it, or do both.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the range lies in a block that has a host
 *   side, or TWINMEM_ERROR if the work that it waits for has failed. */
twinmem_status twinmem_on_host(void* host, size_t bytes, twinmem_access access);

/** Copies only those bytes of a range that are stale on one side. With a stream, the call may block only
 * for pageable memory.
 * \param ptr is the first byte of the range.
 * \param bytes is the size of the range in bytes.
 * \param to is the side to bring up to date.
 * \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and
 *   is complete on return.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the range lies in a block that has both
 *   sides. */
twinmem_status twinmem_prefetch(const void* ptr, size_t bytes, twinmem_side to, twinmem_stream stream);

/** Tells tracked access of a write through a raw pointer. It does not block, and a device write may still
 * be running on any stream.
 * \param host is the first byte of the range.
 * \param bytes is the size of the range in bytes.
 * \param side is the side that you have written.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the range lies in a block, or TWINMEM_ERROR
 *   if the other side has writes to the range that have not been synced. */
twinmem_status twinmem_mark_modified(const void* host, size_t bytes, twinmem_side side);

/** Tests whether a tracked access on one side would find nothing stale. It does not block.
 * \param ptr is the first byte of the range.
 * \param bytes is the size of the range in bytes.
 * \param side is the side to test.
 * \param current is set to true if no byte is stale on that side.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the range lies in a block. */
twinmem_status twinmem_is_current(const void* ptr, size_t bytes, twinmem_side side, int* current);

/* ---- OpenACC and OpenMP ---- */

/** Maps a block in OpenACC or OpenMP, so that `present` and `map` clauses find its mirror. The mapping
 * ends when the block is released or resized. The call copies nothing and does not block, except to
 * restore an evicted mirror.
 * \param ptr is any address in the block.
 * \param directives is TWINMEM_OPENACC or TWINMEM_OPENMP.
 * \return TWINMEM_SUCCESS, or TWINMEM_INVALID_POINTER unless the block has two sides. The status is
 *   TWINMEM_ERROR if the program has no such runtime, if regions run where the mirror is not, or if the
 *   array is mapped elsewhere. */
twinmem_status twinmem_make_present(const void* ptr, twinmem_directives directives);

/** Finds the CUDA stream that an OpenACC queue uses on the calling thread's device. It does not wait for
 * device work.
 * \param queue is the argument of an `async` clause, or `acc_async_noval` for a bare `async`.
 * \param stream receives the stream. It receives no stream for `acc_async_sync`, and if regions run on
 *   the host.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR for any other negative queue, or if the program has no
 *   OpenACC runtime. */
twinmem_status twinmem_openacc_stream(int queue, twinmem_stream* stream);

/* ---- Statistics and reports ---- */

/** Holds the process's totals. */
typedef struct twinmem_stats {
  size_t live_bytes;           /**< Counts the requested bytes of live blocks, for each distinct copy. */
  size_t peak_bytes;           /**< Holds the highest value that `live_bytes` has had. */
  size_t reserved_bytes;       /**< Counts the bytes that twinmem holds from the driver and the OS. */
  size_t upstream_allocations; /**< Counts the calls that took memory from the driver or the OS. */
  size_t bytes_to_device;      /**< Counts the bytes that have been copied to mirrors. */
  size_t bytes_to_host;        /**< Counts the bytes that have been copied from mirrors. */
  size_t pinned_fallbacks;     /**< Counts the blocks made pageable for lack of pinned memory. */
  size_t evictions;            /**< Counts the mirrors that were dropped to make room. */
  size_t live_blocks;          /**< Counts the blocks that are allocated or adopted, and not released. */
} twinmem_stats;

/** Reads the process's totals over all devices and pools. It does not block.
 * \param stats receives the totals.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if twinmem cannot start. */
twinmem_status twinmem_get_stats(twinmem_stats* stats);

/** Starts recording the allocations and copies that a report shows. It prints nothing, and does not block.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if twinmem cannot start. */
twinmem_status twinmem_start_report(void);

/** Formats a report of this process's blocks, pools and copies. Copies are counted from
 * twinmem_start_report on. The call does not block.
 * \param format is TWINMEM_TABLE or TWINMEM_JSON.
 * \param text receives the report.
 * \return TWINMEM_SUCCESS, or TWINMEM_ERROR if the format is unknown. */
twinmem_status twinmem_report(twinmem_format format, const char** text);

/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
