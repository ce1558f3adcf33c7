#include <string.h>

#include <twinmem/twinmem.h>

#include "expect.h"

#define OK(call) EXPECT((call) == TWINMEM_SUCCESS || puts(twinmem_error_message()) == EOF)

static twinmem_stream stream;

static void count_warning(const char* line, void* count) { *(int*)count += line[0] != '\0'; }

static void owners(void) {
  static double own[4];
  const int device = 0;
  int warnings = 0;
  size_t blocks = 0;
  void* tile = NULL;
  void* spare = NULL;
  const char* text = NULL;
  twinmem_pool_usage usage;
  twinmem_alloc_options options = {.device = &device, .present = TWINMEM_NO_DIRECTIVES};
  OK(twinmem_pool_create("tiles", 1U << 26U, &options.pool));
  OK(twinmem_adopt(own, sizeof own, &options));
  OK(twinmem_release(own, NULL));
  OK(twinmem_scope_create("setup", 1, &options.scope));
  twinmem_alloc_options host_only = options;
  host_only.kind = TWINMEM_KIND_HOST_ONLY;
  OK(twinmem_allocate(8, 8, &host_only, &tile));
  OK(twinmem_allocate(8, 8, &options, &spare));
  OK(twinmem_label(tile, &text));
  EXPECT(strcmp(text, "setup") == 0);
  OK(twinmem_pool_get_usage(options.pool, TWINMEM_MEMORY_PAGEABLE, &usage));
  EXPECT(usage.reserved_bytes > usage.free_bytes && usage.free_bytes >= usage.largest_free_bytes &&
         usage.blocks + usage.free_blocks > 0);
  OK(twinmem_scope_release(options.scope, spare, NULL));
  OK(twinmem_scope_size(options.scope, &blocks));
  OK(twinmem_set_warning_handler(count_warning, &warnings));
  twinmem_scope_destroy(&options.scope);
  OK(twinmem_set_warning_handler(NULL, NULL));
  EXPECT(blocks == 1 && warnings > 0);
  OK(twinmem_release(tile, NULL));
  OK(twinmem_pool_trim(options.pool));
  twinmem_pool_destroy(&options.pool);
}

static void groups(void) {
  const twinmem_group_options options = {.page_size = 4096, .alignment = 8, .device = NULL, .pool = NULL};
  twinmem_group group = NULL;
  int* member = NULL;
  size_t pages = 0;
  OK(twinmem_group_create(&options, &group));
  OK(twinmem_group_allocate(group, 1, sizeof *member, 16, (void**)&member));
  *member = 4;
  OK(twinmem_group_advise(group, TWINMEM_PREFER_DEVICE, NULL));
  OK(twinmem_group_move_to_device(group, 0, stream));
  OK(twinmem_group_move_to(group, TWINMEM_HOST, NULL));
  OK(twinmem_group_pages(group, &pages));
  EXPECT(*member == 4 && pages == 1);
  OK(twinmem_group_release(group, member));
  OK(twinmem_group_clear(group));
  twinmem_group_destroy(&group);
}

static void members(void) {
  void** slot = NULL;
  void* target = NULL;
  twinmem_memory_type type = TWINMEM_MEMORY_NULL;
  OK(twinmem_allocate(1, 8, NULL, &target));
  OK(twinmem_allocate(1, sizeof *slot, NULL, (void**)&slot));
  *slot = target;
  OK(twinmem_attach((void*)slot));
  OK(twinmem_resize(&target, 5000, 8));
  OK(twinmem_detach((void*)slot));
  OK(twinmem_advise(target, 8, TWINMEM_ADVICE_NONE, NULL));
  OK(twinmem_classify(target, &type));
  EXPECT(*slot == target && (type == TWINMEM_MEMORY_PAGEABLE || type == TWINMEM_MEMORY_PINNED));
  OK(twinmem_release((void*)slot, NULL));
  OK(twinmem_release(target, NULL));
}

static twinmem_status paint(void* argument) {
  const twinmem_pitched* const image = argument;
  const char white = 1;
  OK(twinmem_fill(twinmem_device_ptr(image->data), 2 * image->pitch, 1, &white, stream));
  return twinmem_sync_pitched(image, TWINMEM_HOST, NULL, NULL, stream);
}

static void graphs(void) {
  const size_t extents[3] = {10, 2, 1};
  twinmem_pitched image;
  twinmem_graph graph = NULL;
  twinmem_event painted = NULL;
  int done = 0;
  OK(twinmem_allocate_pitched(extents, 1, NULL, &image));
  OK(twinmem_graph_create(stream, paint, &image, &graph));
  OK(twinmem_event_create(&painted));
  OK(twinmem_graph_launch(graph, stream));
  OK(twinmem_event_record(painted, stream));
  OK(twinmem_event_order(painted, stream));
  OK(twinmem_event_wait(painted));
  OK(twinmem_event_done(painted, &done));
  EXPECT(done && ((char*)image.data)[image.pitch + 9] == 1);
  twinmem_event_destroy(&painted);
  twinmem_graph_destroy(&graph);
  OK(twinmem_release(image.data, NULL));
}

/* These need another library's stream, memory or runtime to succeed. */
static void refusals(void) {
  static int unknown;
  twinmem_stream queue = NULL;
  EXPECT(twinmem_stream_borrow(stream) != TWINMEM_SUCCESS);
  EXPECT(twinmem_stream_give_back(stream) != TWINMEM_SUCCESS);
  EXPECT(twinmem_adopt_pair(&unknown, NULL, sizeof unknown, NULL) != TWINMEM_SUCCESS);
  EXPECT(twinmem_make_present(&unknown, TWINMEM_OPENACC) != TWINMEM_SUCCESS);
  EXPECT(twinmem_make_present(&unknown, TWINMEM_OPENMP) != TWINMEM_SUCCESS);
  EXPECT(twinmem_openacc_stream(1, &queue) != TWINMEM_SUCCESS);
}

int main(void) {
  const char* const settings[] = {"copy_threads=2"};
  const char* text = NULL;
  OK(twinmem_initialize_with(settings, 1));
  OK(twinmem_start_report());
  OK(twinmem_stream_create(&stream));
  owners();
  groups();
  members();
  graphs();
  refusals();
  OK(twinmem_report(TWINMEM_TABLE, &text));
  EXPECT(strstr(text, "setup") != NULL);
  OK(twinmem_stream_destroy(stream));
  return 0;
}
