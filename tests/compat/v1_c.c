#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include <twinmem/twinmem.h>

#include "expect.h"

#define OK(call) EXPECT((call) == TWINMEM_SUCCESS || puts(twinmem_error_message()) == EOF)
#define FAILS(call, status, words) \
  EXPECT((call) == (status) && strstr(twinmem_error_message(), (words)) != NULL)

static void set_flag(void* flag) { *(int*)flag = 1; }

static void syncs(twinmem_stream stream) {
  const twinmem_alloc_options options = {TWINMEM_KIND_HOST_PINNED, "u", stream, 512, TWINMEM_MIRROR_EAGER};
  const twinmem_box column = {.extents = {4, 3}, .first = {1}, .count = {1, 3}};
  const double seven = 7;
  double* u = NULL;
  double copied = 0;
  twinmem_block block;
  OK(twinmem_allocate(12, sizeof *u, &options, (void**)&u));
  OK(twinmem_find(u + 11, &block));
  EXPECT(block.host == u && block.bytes == 96 && block.kind == TWINMEM_KIND_HOST_PINNED &&
         block.device_id == 0);
  EXPECT(block.device == twinmem_device_ptr(u) && twinmem_host_ptr(block.device) == u &&
         (uintptr_t)u % 512 == 0);

  for (int i = 0; i < 12; ++i) u[i] = i;
  OK(twinmem_to_device(u, 96, stream));
  OK(twinmem_fill(twinmem_device_ptr(u + 4), 4, sizeof seven, &seven, stream));
  OK(twinmem_to_host_box(u, sizeof *u, &column, NULL));
  EXPECT(u[1] == 1 && u[5] == 7 && u[9] == 9);
  u[9] = -1;
  u[0] = -2;
  const twinmem_region ends[2] = {{u, 8}, {u + 11, 8}};
  OK(twinmem_to_device_box(u, sizeof *u, &column, stream));
  OK(twinmem_to_device_batch(ends, 2, stream));
  OK(twinmem_to_host_batch(ends, 2, stream));
  OK(twinmem_to_host(u, 96, NULL));
  OK(twinmem_copy(&copied, twinmem_device_ptr(u + 9), 8, NULL));
  EXPECT(u[0] == -2 && u[6] == 7 && copied == -1);

  FAILS(twinmem_to_host(u, 800, NULL), TWINMEM_INVALID_POINTER, "'u'");
  FAILS(twinmem_release(u + 1, NULL), TWINMEM_INVALID_POINTER, "first byte");
  OK(twinmem_release(u, stream));
  FAILS(twinmem_release(u, NULL), TWINMEM_INVALID_POINTER, "released already");
}

static void tracked_access(twinmem_stream stream) {
  static int own[100];
  const twinmem_alloc_options lazy = {.label = "own", .mirror = TWINMEM_MIRROR_LAZY};
  const int three = 3;
  int current = 0;
  twinmem_device_access opened;
  OK(twinmem_adopt(own, sizeof own, &lazy));
  OK(twinmem_on_device(own, sizeof own, TWINMEM_WRITE, stream, &opened));
  OK(twinmem_fill(opened.data, 100, sizeof three, &three, stream));
  twinmem_end_access(&opened);
  twinmem_end_access(&opened);
  OK(twinmem_on_host(own, sizeof own, TWINMEM_READ));
  EXPECT(own[99] == 3);
  own[0] = 4;
  OK(twinmem_mark_modified(own, sizeof *own, TWINMEM_HOST));
  OK(twinmem_prefetch(own, sizeof own, TWINMEM_DEVICE, stream));
  OK(twinmem_is_current(own, sizeof own, TWINMEM_DEVICE, &current));
  OK(twinmem_on_host(own, sizeof own, TWINMEM_READ_WRITE));
  EXPECT(current && own[0] == 4);
  OK(twinmem_release(own, NULL));
}

static void* fail_on_another_thread(void* unused) {
  EXPECT(*twinmem_error_message() == '\0');
  FAILS(twinmem_set_device(77), TWINMEM_ERROR, "no device 77");
  return unused;
}

static void bad_input(void) {
  const twinmem_alloc_options no_kind = {.kind = (twinmem_kind)99};
  void* ptr = &ptr;
  FAILS(twinmem_allocate(SIZE_MAX, 8, NULL, &ptr), TWINMEM_OUT_OF_MEMORY, "overflows");
  FAILS(twinmem_allocate(1, 8, &no_kind, &ptr), TWINMEM_ERROR, "twinmem_kind");
  FAILS(twinmem_allocate(1, 8, NULL, NULL), TWINMEM_ERROR, "'result' is NULL");
  FAILS(twinmem_set_device(99), TWINMEM_ERROR, "no device 99");
  pthread_t other = 0;
  EXPECT(pthread_create(&other, NULL, fail_on_another_thread, NULL) == 0 && pthread_join(other, NULL) == 0);
  EXPECT(strstr(twinmem_error_message(), "no device 99") != NULL);
  EXPECT(ptr == &ptr);
  OK(twinmem_allocate(0, 8, NULL, &ptr));
  OK(twinmem_release(ptr, NULL));
  EXPECT(ptr == NULL && twinmem_device_ptr(NULL) == NULL);
}

int main(void) {
  twinmem_stream stream = NULL;
  twinmem_stats stats;
  const char* backend = NULL;
  int count = 0;
  int device = -1;
  int flag = 0;
  EXPECT(TWINMEM_VERSION_MAJOR >= 1 && *twinmem_error_message() == '\0');
  OK(twinmem_initialize());
  OK(twinmem_backend(&backend));
  OK(twinmem_device_count(&count));
  OK(twinmem_set_device(0));
  OK(twinmem_current_device(&device));
  EXPECT(strlen(backend) >= 3 && count >= 1 && device == 0);

  OK(twinmem_stream_create(&stream));
  OK(twinmem_stream_enqueue(stream, set_flag, &flag));
  OK(twinmem_stream_wait(stream));
  EXPECT(flag == 1);
  syncs(stream);
  tracked_access(stream);
  bad_input();
  OK(twinmem_stream_destroy(stream));
  FAILS(twinmem_stream_destroy(stream), TWINMEM_ERROR, "not a live stream");

  OK(twinmem_trim());
  OK(twinmem_get_stats(&stats));
  EXPECT(stats.live_blocks + stats.live_bytes + stats.reserved_bytes + stats.pinned_fallbacks +
             stats.evictions ==
         0);
  EXPECT(stats.peak_bytes >= 400 && stats.upstream_allocations > 0);
  EXPECT((stats.bytes_to_device > 0 && stats.bytes_to_host > 0) == (strcmp(backend, "cpu") != 0));
  OK(twinmem_finalize());
  return 0;
}
