/* The C interface (C99). Each call is the C++ one of the same name, with sizes in bytes and results last.
 * A call that fails changes nothing, and twinmem_error_message says why. */
#ifndef TWINMEM_TWINMEM_H
#define TWINMEM_TWINMEM_H

#include <stddef.h>

#include <twinmem/version.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming): this is C */

typedef enum twinmem_status {
  TWINMEM_SUCCESS,
  TWINMEM_ERROR,
  TWINMEM_INVALID_POINTER,
  TWINMEM_OUT_OF_MEMORY
} twinmem_status;

/* Of this thread's last failure, and valid until its next; empty if it has had none. */
const char* twinmem_error_message(void);

/* A cudaStream_t, or one from twinmem_stream_create. NULL is "no stream": the call waits for all earlier work
 * on the device, and is complete on return. */
typedef struct CUstream_st* twinmem_stream;

twinmem_status twinmem_stream_create(twinmem_stream* stream);
/* Waits for its work first. */
twinmem_status twinmem_stream_destroy(twinmem_stream stream);
twinmem_status twinmem_stream_wait(twinmem_stream stream);
/* The work calls neither CUDA nor twinmem. On sim, this is how a kernel runs. */
twinmem_status twinmem_stream_enqueue(twinmem_stream stream, void (*host_work)(void*), void* argument);

typedef enum twinmem_kind {
  TWINMEM_KIND_DEFAULT,
  TWINMEM_KIND_HOST_ALIGNED,
  TWINMEM_KIND_HOST_PINNED,
  TWINMEM_KIND_DEVICE,
  TWINMEM_KIND_UNIFIED,
  TWINMEM_KIND_MAPPED,
  TWINMEM_KIND_HOST_ONLY,
  TWINMEM_KIND_SYSTEM = 8 /* programs rely on 7 being refused */
} twinmem_kind;
typedef enum twinmem_mirror {
  TWINMEM_MIRROR_EAGER,
  TWINMEM_MIRROR_LAZY,
  TWINMEM_MIRROR_EVICTABLE
} twinmem_mirror;
typedef enum twinmem_side { TWINMEM_HOST, TWINMEM_DEVICE } twinmem_side;
typedef enum twinmem_access { TWINMEM_READ, TWINMEM_WRITE, TWINMEM_READ_WRITE } twinmem_access;

/* Here and in every struct of options, zero is each field's default, and so is NULL for the whole. */
typedef struct twinmem_alloc_options {
  twinmem_kind kind;
  const char* label;
  twinmem_stream stream;
  size_t alignment;
  twinmem_mirror mirror;
} twinmem_alloc_options;

/* Optional: it starts twinmem, and so finds a bad setting early. */
twinmem_status twinmem_initialize(void);
twinmem_status twinmem_finalize(void);
/* "cuda", "cpu" or "sim". */
twinmem_status twinmem_backend(const char** name);
twinmem_status twinmem_device_count(int* count);
twinmem_status twinmem_current_device(int* device);
twinmem_status twinmem_set_device(int device);

/* As with calloc, the size is in two parts, so that an overflow is caught. */
twinmem_status twinmem_allocate(size_t count, size_t element_bytes, const twinmem_alloc_options* options,
                                void** result);
twinmem_status twinmem_adopt(void* host, size_t bytes, const twinmem_alloc_options* options);
twinmem_status twinmem_release(const void* ptr, twinmem_stream stream);
twinmem_status twinmem_trim(void);

/* NULL if the address is unknown, or its block has no such side. */
void* twinmem_device_ptr(const void* ptr);
void* twinmem_host_ptr(const void* ptr);

typedef struct twinmem_block {
  void* host;
  void* device;
  size_t bytes;
  twinmem_kind kind;
  int device_id;
} twinmem_block;
twinmem_status twinmem_find(const void* ptr, twinmem_block* block);

typedef struct twinmem_region {
  const void* data;
  size_t bytes;
} twinmem_region;

/* In elements, with axis 0 fastest. An axis that is left out, and so all zero, is unused. */
typedef struct twinmem_box {
  size_t extents[3];
  size_t first[3];
  size_t count[3];
} twinmem_box;

twinmem_status twinmem_to_device(const void* host, size_t bytes, twinmem_stream stream);
twinmem_status twinmem_to_host(void* host, size_t bytes, twinmem_stream stream);
twinmem_status twinmem_to_device_batch(const twinmem_region* regions, size_t count, twinmem_stream stream);
twinmem_status twinmem_to_host_batch(const twinmem_region* regions, size_t count, twinmem_stream stream);
twinmem_status twinmem_to_device_box(const void* host, size_t element_bytes, const twinmem_box* box,
                                     twinmem_stream stream);
twinmem_status twinmem_to_host_box(void* host, size_t element_bytes, const twinmem_box* box,
                                   twinmem_stream stream);
twinmem_status twinmem_prefetch(const void* ptr, size_t bytes, twinmem_side to, twinmem_stream stream);
twinmem_status twinmem_copy(void* to, const void* from, size_t bytes, twinmem_stream stream);
twinmem_status twinmem_fill(void* to, size_t count, size_t element_bytes, const void* value,
                            twinmem_stream stream);

/* It covers the work put on its stream until twinmem_end_access. */
typedef struct twinmem_device_access {
  void* data;
  void* handle; /* private */
} twinmem_device_access;

twinmem_status twinmem_on_device(const void* host, size_t bytes, twinmem_access access, twinmem_stream stream,
                                 twinmem_device_access* opened);
/* Clears it, so ending it again does nothing. */
void twinmem_end_access(twinmem_device_access* opened);
twinmem_status twinmem_on_host(void* host, size_t bytes, twinmem_access access);
twinmem_status twinmem_mark_modified(const void* host, size_t bytes, twinmem_side side);
twinmem_status twinmem_is_current(const void* ptr, size_t bytes, twinmem_side side, int* current);

typedef struct twinmem_stats {
  size_t live_bytes, peak_bytes;
  size_t reserved_bytes;
  size_t upstream_allocations;
  size_t bytes_to_device, bytes_to_host;
  size_t pinned_fallbacks;
  size_t evictions;
  size_t live_blocks;
} twinmem_stats;
twinmem_status twinmem_get_stats(twinmem_stats* stats);

/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
