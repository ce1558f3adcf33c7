#include "checks.h"

static int on_cpu(void) {
  const char* name = NULL;
  OK(twinmem_backend(&name));
  return strcmp(name, "cpu") == 0;
}

static twinmem_stats stats_now(void) {
  twinmem_stats stats;
  OK(twinmem_get_stats(&stats));
  return stats;
}

static void settings_are_text(void) {
  const char* const misspelt[] = {"devise_budget=1G"};
  const char* const bad[] = {"device_budget=lots"};
  const char* const good[] = {" Device_Budget = 64 MiB ", "TWINMEM_COPY_THREADS=1", "pinned_budget = ", " "};
  const twinmem_alloc_options on_device = {.kind = TWINMEM_KIND_DEVICE};
  void* block = NULL;
  REFUSED(twinmem_initialize_with(misspelt, 1), "devise_budget");
  REFUSED(twinmem_initialize_with(bad, 1), "lots");
  OK(twinmem_initialize_with(good, 4));
  REFUSED(twinmem_initialize_with(NULL, 0), "other settings");
  if (!on_cpu()) EXPECT(twinmem_allocate(65, 1U << 20U, &on_device, &block) == TWINMEM_OUT_OF_MEMORY);
}

static void every_kind_round_trips(void) {
  const twinmem_kind kinds[] = {TWINMEM_KIND_HOST_ALIGNED, TWINMEM_KIND_HOST_PINNED, TWINMEM_KIND_DEVICE,
                                TWINMEM_KIND_MAPPED,       TWINMEM_KIND_HOST_ONLY,   TWINMEM_KIND_UNIFIED,
                                TWINMEM_KIND_SYSTEM};
  const char* backend = NULL;
  OK(twinmem_backend(&backend));
  /* A GPU may have neither of the last two. */
  const size_t count = (sizeof kinds / sizeof *kinds) - (strcmp(backend, "cuda") == 0 ? 2 : 0);
  for (size_t i = 0; i < count; ++i) {
    void* memory = NULL;
    twinmem_block block;
    OK(twinmem_allocate(10, 8, &(twinmem_alloc_options){.kind = kinds[i]}, &memory));
    OK(twinmem_find(memory, &block));
    EXPECT(block.kind == kinds[i]);
    OK(twinmem_release(memory, NULL));
  }
}

static void a_mark_drops_no_values(void) {
  double* value = NULL;
  if (on_cpu()) return;
  OK(twinmem_allocate(1, sizeof *value, NULL, (void**)&value));
  OK(twinmem_mark_modified(value, sizeof *value, TWINMEM_DEVICE));
  EXPECT(twinmem_mark_modified(value, sizeof *value, TWINMEM_HOST) == TWINMEM_ERROR);
  OK(twinmem_release(value, NULL));
}

static void keep_line(const char* line, void* kept) { (void)snprintf(kept, 200, "%s", line); }

static void scopes_own_and_name_their_blocks(void) {
  char line[200] = "";
  twinmem_alloc_options options = {0};
  void* blocks[2];
  size_t count = 0;
  const char* text = NULL;
  OK(twinmem_start_report());
  OK(twinmem_scope_create("solver", 1, &options.scope));
  for (int i = 0; i < 2; ++i) OK(twinmem_allocate(10, 8, &options, &blocks[i]));
  OK(twinmem_scope_release(options.scope, blocks[0], NULL));
  OK(twinmem_scope_size(options.scope, &count));
  OK(twinmem_label(blocks[1], &text));
  EXPECT(count == 1 && strcmp(text, "solver") == 0);
  OK(twinmem_report(TWINMEM_JSON, &text));
  EXPECT(strstr(text, "\"solver\"") != NULL);
  OK(twinmem_set_warning_handler(keep_line, line));
  twinmem_scope_destroy(&options.scope);
  OK(twinmem_set_warning_handler(NULL, NULL));
  EXPECT(options.scope == NULL && strstr(line, "solver") != NULL);
  OK(twinmem_release(blocks[1], NULL));
}

static void pools_keep_their_budgets(void) {
  const int no_device = 99;
  const twinmem_alloc_options nowhere = {.device = &no_device};
  twinmem_alloc_options options = {.kind = TWINMEM_KIND_HOST_ONLY};
  twinmem_pool_usage usage;
  void* block = NULL;
  REFUSED(twinmem_allocate(1, 1, &nowhere, &block), "99");
  OK(twinmem_pool_create("tiles", 8U << 20U, &options.pool));
  EXPECT(twinmem_allocate(9, 1U << 20U, &options, &block) == TWINMEM_OUT_OF_MEMORY);
  OK(twinmem_allocate(1, 1U << 20U, &options, &block));
  OK(twinmem_pool_get_usage(options.pool, TWINMEM_MEMORY_PAGEABLE, &usage));
  EXPECT(usage.reserved_bytes >= 1U << 20U);
  OK(twinmem_release(block, NULL));
  OK(twinmem_pool_trim(options.pool));
  OK(twinmem_pool_get_usage(options.pool, TWINMEM_MEMORY_PAGEABLE, &usage));
  EXPECT(usage.reserved_bytes == 0);
  twinmem_pool_destroy(&options.pool);
}

static void every_call_that_makes_a_block_takes_its_pool_and_scope(void) {
  static double own[4];
  const size_t extents[] = {5, 3, 1};
  twinmem_alloc_options options = {0};
  twinmem_pool_usage usage;
  twinmem_pitched array;
  size_t count = 0;
  OK(twinmem_pool_create("tiles", 0, &options.pool));
  OK(twinmem_adopt(own, sizeof own, &options));
  OK(twinmem_pool_get_usage(options.pool, TWINMEM_MEMORY_DEVICE, &usage));
  EXPECT(on_cpu() || usage.reserved_bytes > usage.free_bytes);
  OK(twinmem_release(own, NULL));

  options.kind = TWINMEM_KIND_HOST_ONLY;
  OK(twinmem_scope_create("images", 0, &options.scope));
  OK(twinmem_allocate_pitched(extents, 4, &options, &array));
  OK(twinmem_pool_get_usage(options.pool, TWINMEM_MEMORY_PAGEABLE, &usage));
  OK(twinmem_scope_size(options.scope, &count));
  EXPECT(count == 1 && usage.reserved_bytes > usage.free_bytes);
  REFUSED(twinmem_adopt(own, sizeof own, &options), "a scope owns only");
  REFUSED(twinmem_adopt_pair(own, &own[2], sizeof *own, &options), "a scope owns only");
  twinmem_scope_destroy(&options.scope);
  EXPECT(twinmem_host_ptr(array.data) == NULL);
  twinmem_pool_destroy(&options.pool);
}

static void groups_move_together(void) {
  twinmem_group group = NULL;
  char* letter = NULL;
  double* number = NULL;
  double copied = 0;
  size_t pages = 0;
  OK(twinmem_group_create(NULL, &group));
  OK(twinmem_group_allocate(group, 1, 1, 0, (void**)&letter));
  OK(twinmem_group_allocate(group, 1, sizeof *number, 0, (void**)&number));
  EXPECT((size_t)number % sizeof *number == 0);
  *number = 2.5;
  OK(twinmem_group_advise(group, TWINMEM_READ_MOSTLY, NULL));
  OK(twinmem_group_move_to(group, TWINMEM_DEVICE, NULL));
  OK(twinmem_copy(&copied, twinmem_device_ptr(number), sizeof copied, NULL));
  OK(twinmem_group_pages(group, &pages));
  EXPECT(copied == 2.5 && pages == 1);
  REFUSED(twinmem_group_move_to_device(group, 99, NULL), "99");
  OK(twinmem_group_release(group, letter));
  OK(twinmem_group_clear(group));
  EXPECT(twinmem_group_release(group, number) == TWINMEM_INVALID_POINTER);
  twinmem_group_destroy(&group);
}

static void pitched_arrays_sync_in_part(void) {
  const size_t extents[] = {5, 3, 1};
  const size_t first[] = {1, 2, 0};
  const size_t count[] = {2, 1, 1};
  const int seven = 7;
  twinmem_pitched array;
  OK(twinmem_allocate_pitched(extents, sizeof seven, NULL, &array));
  EXPECT(array.pitch == 256);
  memset(array.data, 0, 3 * array.pitch);
  OK(twinmem_sync_pitched(&array, TWINMEM_DEVICE, NULL, NULL, NULL));
  OK(twinmem_fill(twinmem_device_ptr(array.data), 3 * array.pitch / sizeof seven, sizeof seven, &seven,
                  NULL));
  OK(twinmem_sync_pitched(&array, TWINMEM_HOST, first, count, NULL));
  const int* const row = (int*)array.data + 128;
  EXPECT(row[1] == 7 && row[2] == 7 && (on_cpu() || row[0] + row[3] == 0));
  OK(twinmem_release(array.data, NULL));
}

static void members_follow_their_targets(void) {
  int** holder = NULL;
  int* seen = NULL;
  twinmem_memory_type type = TWINMEM_MEMORY_NULL;
  OK(twinmem_allocate(1, sizeof *holder, NULL, (void**)&holder));
  OK(twinmem_allocate(2, sizeof **holder, NULL, (void**)holder));
  int* target = *holder;
  target[1] = 5;
  OK(twinmem_attach((void*)holder));
  OK(twinmem_resize((void**)&target, 100000, sizeof *target));
  OK(twinmem_to_device((void*)holder, sizeof *holder, NULL));
  OK(twinmem_copy((void*)&seen, twinmem_device_ptr((void*)holder), sizeof seen, NULL));
  EXPECT(target[1] == 5 && seen == twinmem_device_ptr(target));
  OK(twinmem_classify(seen, &type));
  EXPECT(type == (on_cpu() ? TWINMEM_MEMORY_PAGEABLE : TWINMEM_MEMORY_DEVICE));
  OK(twinmem_advise(target, 8, TWINMEM_PREFER_HOST, NULL));
  REFUSED(twinmem_advise(target, 8, (twinmem_advice)7, NULL), "7 is not a twinmem_advice");
  OK(twinmem_detach((void*)holder));
  EXPECT(twinmem_detach((void*)holder) == TWINMEM_INVALID_POINTER);
  REFUSED(twinmem_adopt_pair((void*)&seen, NULL, sizeof seen, NULL), "pair");
  OK(twinmem_release(target, NULL));
  OK(twinmem_release((void*)holder, NULL));
}

typedef struct Step {
  twinmem_stream stream;
  int* value;
} Step;

static twinmem_status set_and_download(void* argument) {
  const Step* const step = argument;
  const int three = 3;
  const twinmem_status status =
      twinmem_fill(twinmem_device_ptr(step->value), 1, sizeof three, &three, step->stream);
  return status != TWINMEM_SUCCESS ? status : twinmem_to_host(step->value, sizeof three, step->stream);
}

static void graphs_replay_and_pass_failures_on(void) {
  Step step = {NULL, NULL};
  twinmem_graph graph = NULL;
  twinmem_event event = NULL;
  int done = 0;
  OK(twinmem_stream_create(&step.stream));
  REFUSED(twinmem_stream_borrow(step.stream), "borrowed already");
  REFUSED(twinmem_stream_give_back(step.stream), "twinmem_stream_borrow");
  twinmem_status status = twinmem_graph_create(step.stream, set_and_download, &step, &graph);
  if (on_cpu()) status = twinmem_graph_launch(graph, step.stream);
  EXPECT(status == TWINMEM_INVALID_POINTER && is_refusal(status, "null"));
  twinmem_graph_destroy(&graph);

  OK(twinmem_allocate(1, sizeof *step.value, NULL, (void**)&step.value));
  OK(twinmem_graph_create(step.stream, set_and_download, &step, &graph));
  OK(twinmem_event_create(&event));
  for (int i = 0; i < 2; ++i) {
    *step.value = 0;
    OK(twinmem_graph_launch(graph, step.stream));
    OK(twinmem_event_record(event, step.stream));
    OK(i == 0 ? twinmem_event_wait(event) : twinmem_event_order(event, NULL));
    OK(twinmem_event_done(event, &done));
    EXPECT(done == 1 && *step.value == 3);
  }
  twinmem_event_destroy(&event);
  twinmem_graph_destroy(&graph);
  OK(twinmem_release(step.value, NULL));
  OK(twinmem_stream_destroy(step.stream));
}

int main(void) {
  settings_are_text();
  every_kind_round_trips();
  a_mark_drops_no_values();
  scopes_own_and_name_their_blocks();
  pools_keep_their_budgets();
  every_call_that_makes_a_block_takes_its_pool_and_scope();
  groups_move_together();
  pitched_arrays_sync_in_part();
  members_follow_their_targets();
  graphs_replay_and_pass_failures_on();
  EXPECT(stats_now().live_blocks == 0);
  return 0;
}
