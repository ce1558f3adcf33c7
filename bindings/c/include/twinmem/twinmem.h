/** \file
 * The C interface (C99). Each call is the C++ one of the same name, with sizes in bytes and results last.
 * A call that fails changes nothing, and twinmem_error_message says why. Text that a call gives is valid
 * until the thread's next such call. A call that destroys an object sets its handle to NULL, and given NULL
 * does nothing. */
#ifndef TWINMEM_TWINMEM_H
#define TWINMEM_TWINMEM_H

#include <stddef.h>

#include <twinmem/version.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming): this is C */

/** What a call gives where the C++ one would throw \ref twinmem::Error, \ref twinmem::InvalidPointer or \ref
 * twinmem::OutOfMemory. */
typedef enum twinmem_status {
  TWINMEM_SUCCESS,
  TWINMEM_ERROR,
  TWINMEM_INVALID_POINTER,
  TWINMEM_OUT_OF_MEMORY
} twinmem_status;

/** The text of this thread's last failure, valid until its next; empty if it has had none. */
const char* twinmem_error_message(void);

/** Gets each line that cannot be a status, as \ref twinmem::WarningHandler does. */
typedef void (*twinmem_warning_handler)(const char* line, void* argument);
/** Warnings go there in place of standard error. NULL restores that. */
twinmem_status twinmem_set_warning_handler(twinmem_warning_handler handler, void* argument);

/** A cudaStream_t, or one from twinmem_stream_create. NULL is "no stream": the call waits for all earlier
 * work on the device, and is complete on return. */
typedef struct CUstream_st* twinmem_stream;

/** Makes a \ref twinmem::OwnedStream. */
twinmem_status twinmem_stream_create(twinmem_stream* stream);
/** Waits for the work of a stream from twinmem_stream_create, and ends it. */
twinmem_status twinmem_stream_destroy(twinmem_stream stream);
/** Your own stream is then as cheap as one from twinmem_stream_create. Give it back before you destroy it. */
twinmem_status twinmem_stream_borrow(twinmem_stream stream);
/** Ends the promise of twinmem_stream_borrow. It never blocks. */
twinmem_status twinmem_stream_give_back(twinmem_stream stream);
/** Blocks for the stream's work; with NULL, for all device work. */
twinmem_status twinmem_stream_wait(twinmem_stream stream);
/** Runs `host_work` in stream order. The work calls neither CUDA nor twinmem. On sim, this is how a kernel
 * runs. */
twinmem_status twinmem_stream_enqueue(twinmem_stream stream, void (*host_work)(void*), void* argument);

/** A \ref twinmem::Event. */
typedef struct twinmem_event_object* twinmem_event;
/** Until it is first recorded, it counts as passed. */
twinmem_status twinmem_event_create(twinmem_event* event);
/** It never blocks. */
void twinmem_event_destroy(twinmem_event* event);
/** As \ref twinmem::Event::record. */
twinmem_status twinmem_event_record(twinmem_event event, twinmem_stream stream);
/** Whether the stream has passed it. It never blocks. */
twinmem_status twinmem_event_done(twinmem_event event, int* done);
/** Blocks until the stream has passed it. */
twinmem_status twinmem_event_wait(twinmem_event event);
/** As \ref twinmem::Event::order. */
twinmem_status twinmem_event_order(twinmem_event event, twinmem_stream later);

/** A \ref twinmem::Graph. */
typedef struct twinmem_graph_object* twinmem_graph;
/** Records what `work` puts on the stream. If `work` gives another status than TWINMEM_SUCCESS, so does the
 * call that ran it. On cpu that is each launch, so `argument` must outlive the graph. */
twinmem_status twinmem_graph_create(twinmem_stream stream, twinmem_status (*work)(void*), void* argument,
                                    twinmem_graph* graph);
/** It never blocks, and launches that are pending still run. */
void twinmem_graph_destroy(twinmem_graph* graph);
/** As \ref twinmem::Graph::launch. */
twinmem_status twinmem_graph_launch(twinmem_graph graph, twinmem_stream stream);

/** As \ref twinmem::AllocKind. The default is the setting's. */
typedef enum twinmem_kind {
  TWINMEM_KIND_DEFAULT,
  TWINMEM_KIND_HOST_ALIGNED,
  TWINMEM_KIND_HOST_PINNED,
  TWINMEM_KIND_DEVICE,
  TWINMEM_KIND_UNIFIED,
  TWINMEM_KIND_MAPPED,
  TWINMEM_KIND_HOST_ONLY,
  TWINMEM_KIND_SYSTEM
} twinmem_kind;
/** As \ref twinmem::Mirror. */
typedef enum twinmem_mirror {
  TWINMEM_MIRROR_EAGER,
  TWINMEM_MIRROR_LAZY,
  TWINMEM_MIRROR_EVICTABLE
} twinmem_mirror;
/** As \ref twinmem::Side. */
typedef enum twinmem_side { TWINMEM_HOST, TWINMEM_DEVICE } twinmem_side;
/** As \ref twinmem::Access. */
typedef enum twinmem_access { TWINMEM_READ, TWINMEM_WRITE, TWINMEM_READ_WRITE } twinmem_access;
/** As \ref twinmem::MemoryType. */
typedef enum twinmem_memory_type {
  TWINMEM_MEMORY_NULL,
  TWINMEM_MEMORY_PAGEABLE,
  TWINMEM_MEMORY_PINNED,
  TWINMEM_MEMORY_DEVICE,
  TWINMEM_MEMORY_UNIFIED
} twinmem_memory_type;
/** As \ref twinmem::Advice. */
typedef enum twinmem_advice {
  TWINMEM_ADVICE_NONE,
  TWINMEM_PREFER_HOST,
  TWINMEM_PREFER_DEVICE,
  TWINMEM_READ_MOSTLY,
  TWINMEM_ACCESSED_BY_HOST,
  TWINMEM_ACCESSED_BY_DEVICE
} twinmem_advice;

/** A \ref twinmem::PoolAllocator. */
typedef struct twinmem_pool_object* twinmem_pool;
/** A \ref twinmem::Scope. */
typedef struct twinmem_scope_object* twinmem_scope;
/** A \ref twinmem::Group. */
typedef struct twinmem_group_object* twinmem_group;

/** Whose clauses are to find a block's mirror. */
typedef enum twinmem_directives { TWINMEM_NO_DIRECTIVES, TWINMEM_OPENACC, TWINMEM_OPENMP } twinmem_directives;

/** As \ref twinmem::AllocOptions. Here and in every struct of options, zero is each field's default, and so
 * is NULL for the whole. */
typedef struct twinmem_alloc_options {
  twinmem_kind kind;
  const char* label;
  twinmem_stream stream;
  size_t alignment;
  twinmem_mirror mirror;
  const int* device;
  twinmem_pool pool;
  twinmem_scope scope;
  twinmem_directives present;
} twinmem_alloc_options;

/** Optional: it starts twinmem, and so finds a bad setting early. */
twinmem_status twinmem_initialize(void);
/** As twinmem_initialize, with settings such as "device_budget = 4 GiB". They are named and written as the
 * environment's are, with or without TWINMEM_, and the environment wins over them. An empty value is
 * unset, and a blank line is skipped. */
twinmem_status twinmem_initialize_with(const char* const* settings, size_t count);
/** As \ref twinmem::finalize, which waits for the devices. */
twinmem_status twinmem_finalize(void);
/** "cuda", "cpu" or "sim". */
twinmem_status twinmem_backend(const char** name);
/** As \ref twinmem::device_count. */
twinmem_status twinmem_device_count(int* count);
/** As \ref twinmem::current_device. */
twinmem_status twinmem_current_device(int* device);
/** As \ref twinmem::set_device. */
twinmem_status twinmem_set_device(int device);

/** As \ref twinmem::MemoryManager::allocate. As with calloc, the size is in two parts, so that an overflow is
 * caught. */
twinmem_status twinmem_allocate(size_t count, size_t element_bytes, const twinmem_alloc_options* options,
                                void** result);
/** Gives memory that you own a mirror, as \ref twinmem::MemoryManager::adopt does. */
twinmem_status twinmem_adopt(void* host, size_t bytes, const twinmem_alloc_options* options);
/** As \ref twinmem::MemoryManager::release, but a bad pointer gives TWINMEM_INVALID_POINTER. */
twinmem_status twinmem_release(const void* ptr, twinmem_stream stream);
/** As \ref twinmem::MemoryManager::trim, which blocks. */
twinmem_status twinmem_trim(void);
/** Pairs two arrays that you own. */
twinmem_status twinmem_adopt_pair(void* host, void* device, size_t bytes,
                                  const twinmem_alloc_options* options);
/** As \ref twinmem::MemoryManager::resize, which waits for the device. `*ptr` gets the new address. */
twinmem_status twinmem_resize(void** ptr, size_t count, size_t element_bytes);

/** As \ref twinmem::make_present. */
twinmem_status twinmem_make_present(const void* ptr, twinmem_directives directives);
/** As \ref twinmem::openacc_stream. */
twinmem_status twinmem_openacc_stream(int queue, twinmem_stream* stream);

/** `label` may be NULL, and a `budget` of zero is none. */
twinmem_status twinmem_pool_create(const char* label, size_t budget, twinmem_pool* pool);
/** Gives its memory back. Blocks that are still live are reported, and stay usable. */
void twinmem_pool_destroy(twinmem_pool* pool);
/** As \ref twinmem::PoolAllocator::trim, which blocks. */
twinmem_status twinmem_pool_trim(twinmem_pool pool);
/** As \ref twinmem::PoolUsage. */
typedef struct twinmem_pool_usage {
  size_t reserved_bytes, free_bytes, largest_free_bytes;
  size_t blocks, free_blocks;
} twinmem_pool_usage;
/** As \ref twinmem::PoolAllocator::usage. */
twinmem_status twinmem_pool_get_usage(twinmem_pool pool, twinmem_memory_type type, twinmem_pool_usage* usage);

/** At its end it releases the blocks that it still owns, or with `reports_leftovers` names them and leaves
 * them. */
twinmem_status twinmem_scope_create(const char* label, int reports_leftovers, twinmem_scope* scope);
/** Ends it, and deals with the blocks that it still owns. */
void twinmem_scope_destroy(twinmem_scope* scope);
/** As \ref twinmem::Scope::release. */
twinmem_status twinmem_scope_release(twinmem_scope scope, const void* ptr, twinmem_stream stream);
/** How many blocks it owns. */
twinmem_status twinmem_scope_size(twinmem_scope scope, size_t* blocks);

/** As \ref twinmem::GroupOptions. */
typedef struct twinmem_group_options {
  twinmem_kind kind;
  size_t page_size;
  const char* label;
  size_t alignment;
  const int* device;
  twinmem_pool pool;
} twinmem_group_options;
/** It fails for a bad page size or alignment. */
twinmem_status twinmem_group_create(const twinmem_group_options* options, twinmem_group* group);
/** Releases every object too. */
void twinmem_group_destroy(twinmem_group* group);
/** As \ref twinmem::Group::allocate. An `alignment` of zero suits any type of that size. */
twinmem_status twinmem_group_allocate(twinmem_group group, size_t count, size_t element_bytes,
                                      size_t alignment, void** result);
/** As \ref twinmem::Group::release. */
twinmem_status twinmem_group_release(twinmem_group group, const void* ptr);
/** Releases every object. */
twinmem_status twinmem_group_clear(twinmem_group group);
/** As \ref twinmem::Group::move_to, for a side. */
twinmem_status twinmem_group_move_to(twinmem_group group, twinmem_side side, twinmem_stream stream);
/** As \ref twinmem::Group::move_to, for a device. */
twinmem_status twinmem_group_move_to_device(twinmem_group group, int device, twinmem_stream stream);
/** As \ref twinmem::Group::advise. `device` may be NULL, for the group's. */
twinmem_status twinmem_group_advise(twinmem_group group, twinmem_advice advice, const int* device);
/** How many pages are in use now. */
twinmem_status twinmem_group_pages(twinmem_group group, size_t* pages);

/** As \ref twinmem::Pitched. Row y of plane z starts (z * extents[1] + y) * pitch bytes from `data`, on
 * either side. Release its `data`. */
typedef struct twinmem_pitched {
  void* data;
  size_t pitch;
  size_t element_bytes;
  size_t extents[3];
} twinmem_pitched;
/** As twinmem_allocate, with every row aligned. Axis 0 is fastest. */
twinmem_status twinmem_allocate_pitched(const size_t extents[3], size_t element_bytes,
                                        const twinmem_alloc_options* options, twinmem_pitched* result);
/** An explicit sync of its elements. `first` and `count` have three entries, or are both NULL for all of
 * it. */
twinmem_status twinmem_sync_pitched(const twinmem_pitched* array, twinmem_side to, const size_t* first,
                                    const size_t* count, twinmem_stream stream);

/** The same byte on the device. NULL if the address is unknown, or its block has no such side. */
void* twinmem_device_ptr(const void* ptr);
/** The same byte on the host. NULL if the address is unknown, or its block has no such side. */
void* twinmem_host_ptr(const void* ptr);

/** As \ref twinmem::Block. */
typedef struct twinmem_block {
  void* host;
  void* device;
  size_t bytes;
  twinmem_kind kind;
  int device_id;
} twinmem_block;
/** The block that holds `ptr`. An unknown address gives TWINMEM_INVALID_POINTER. */
twinmem_status twinmem_find(const void* ptr, twinmem_block* block);
/** As \ref twinmem::MemoryManager::label. */
twinmem_status twinmem_label(const void* ptr, const char** text);
/** As \ref twinmem::classify. */
twinmem_status twinmem_classify(const void* ptr, twinmem_memory_type* type);
/** As \ref twinmem::advise. `device` may be NULL, for the block's. */
twinmem_status twinmem_advise(const void* ptr, size_t bytes, twinmem_advice advice, const int* device);

/** As \ref twinmem::attach, which waits for the device. `member` is the address of a pointer inside a
 * mirrored block. */
twinmem_status twinmem_attach(const void* member);
/** As \ref twinmem::detach, which waits for the device. */
twinmem_status twinmem_detach(const void* member);

/** As \ref twinmem::Region. */
typedef struct twinmem_region {
  const void* data;
  size_t bytes;
} twinmem_region;

/** As \ref twinmem::Box. In elements, with axis 0 fastest. An axis that is left out, and so all zero, is
 * unused. */
typedef struct twinmem_box {
  size_t extents[3];
  size_t first[3];
  size_t count[3];
} twinmem_box;

/** As \ref twinmem::MemoryManager::to_device. */
twinmem_status twinmem_to_device(const void* host, size_t bytes, twinmem_stream stream);
/** As \ref twinmem::MemoryManager::to_host. */
twinmem_status twinmem_to_host(void* host, size_t bytes, twinmem_stream stream);
/** As twinmem_to_device, for many ranges. If one is invalid, nothing is copied. */
twinmem_status twinmem_to_device_batch(const twinmem_region* regions, size_t count, twinmem_stream stream);
/** As twinmem_to_host, for many ranges. If one is invalid, nothing is copied. */
twinmem_status twinmem_to_host_batch(const twinmem_region* regions, size_t count, twinmem_stream stream);
/** As twinmem_to_device, for a box of the array that starts at `host`. */
twinmem_status twinmem_to_device_box(const void* host, size_t element_bytes, const twinmem_box* box,
                                     twinmem_stream stream);
/** As twinmem_to_host, for a box of the array that starts at `host`. */
twinmem_status twinmem_to_host_box(void* host, size_t element_bytes, const twinmem_box* box,
                                   twinmem_stream stream);
/** As \ref twinmem::MemoryManager::prefetch. */
twinmem_status twinmem_prefetch(const void* ptr, size_t bytes, twinmem_side to, twinmem_stream stream);
/** As \ref twinmem::copy. */
twinmem_status twinmem_copy(void* to, const void* from, size_t bytes, twinmem_stream stream);
/** As \ref twinmem::fill. `value` points at one element, of at most 1 KiB. */
twinmem_status twinmem_fill(void* to, size_t count, size_t element_bytes, const void* value,
                            twinmem_stream stream);

/** As \ref twinmem::DeviceAccess. It covers the work put on its stream until twinmem_end_access. */
typedef struct twinmem_device_access {
  void* data;
  void* handle; /**< private */
} twinmem_device_access;

/** As \ref twinmem::on_device. */
twinmem_status twinmem_on_device(const void* host, size_t bytes, twinmem_access access, twinmem_stream stream,
                                 twinmem_device_access* opened);
/** Ends the access and clears it, so ending it again does nothing. */
void twinmem_end_access(twinmem_device_access* opened);
/** As \ref twinmem::on_host, which blocks. */
twinmem_status twinmem_on_host(void* host, size_t bytes, twinmem_access access);
/** As \ref twinmem::mark_modified. */
twinmem_status twinmem_mark_modified(const void* host, size_t bytes, twinmem_side side);
/** As \ref twinmem::is_current. */
twinmem_status twinmem_is_current(const void* ptr, size_t bytes, twinmem_side side, int* current);

/** As \ref twinmem::Stats. */
typedef struct twinmem_stats {
  size_t live_bytes, peak_bytes;
  size_t reserved_bytes;
  size_t upstream_allocations;
  size_t bytes_to_device, bytes_to_host;
  size_t pinned_fallbacks;
  size_t evictions;
  size_t live_blocks;
} twinmem_stats;
/** Over all devices and pools. */
twinmem_status twinmem_get_stats(twinmem_stats* stats);

/** Of a report's text: for people, or for programs. */
typedef enum twinmem_format { TWINMEM_TABLE, TWINMEM_JSON } twinmem_format;
/** As \ref twinmem::start_report. */
twinmem_status twinmem_start_report(void);
/** The text of \ref twinmem::report. */
twinmem_status twinmem_report(twinmem_format format, const char** text);

/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
