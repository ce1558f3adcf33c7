/* On two ranks. */
#include <twinmem/twinmem_mpi.h>

#include "checks.h"
#include "whole_fields.h"

static int rank = 0;
static int other = 0;

static twinmem_field of_ints(int* data) {
  return (twinmem_field){.data = data, .element_bytes = sizeof *data, .scalar = TWINMEM_INT32};
}

static void patches_have_walls_and_bind(void) {
  const twinmem_domain domain = {.axes = 1, .cells = {4}, .ghost = {1}};
  const twinmem_patch all[] = {{{0}, {2}}, {{2}, {2}}};
  int values[2][4] = {{0, 1, 2, 0}, {0, 3, 4, 0}};
  void* const arrays[] = {values[0], values[1]};
  twinmem_field field = of_ints(NULL);
  twinmem_exchange exchange = NULL;
  twinmem_halo_plan plan = NULL;
  twinmem_bound bound = NULL;
  twinmem_box boxes[6];
  size_t count = rank == 0 ? 2 : 0;
  const char* text = NULL;
  REFUSED(twinmem_patch_plan_create(MPI_COMM_WORLD, rank == 1 ? NULL : &domain, all, count, NULL, &plan),
          "on rank 1");
  OK(twinmem_patch_plan_create(MPI_COMM_WORLD, &domain, all, count, NULL, &plan));
  field.patches = arrays;
  field.patch_count = count;
  field.boundaries[0][0].rule = rank == 0 ? TWINMEM_ODD : (twinmem_boundary_rule)7;
  REFUSED(twinmem_halo_exchange(plan, &field, 1, NULL), "on rank 1, 7 is not a twinmem_boundary_rule");
  REFUSED(twinmem_halo_bind(plan, &field, 1, NULL, &bound), "on rank 1, 7 is not");
  field.boundaries[0][0].rule = TWINMEM_ODD;
  field.boundaries[0][1] = (twinmem_boundary){TWINMEM_CONSTANT, 9};
  OK(twinmem_halo_begin(plan, &field, 1, NULL, &exchange));
  OK(twinmem_halo_end(&exchange));
  EXPECT(rank == 1 || (values[0][0] == -1 && values[0][3] == 3 && values[1][3] == 9));

  REFUSED(twinmem_patch_plan_rebuild(plan, rank == 1 ? NULL : all, 1), "on rank 1");
  OK(twinmem_patch_plan_rebuild(plan, &all[rank], 1));
  OK(twinmem_halo_plan_self_test(plan));
  field.patches = &arrays[rank];
  field.patch_count = 1;
  values[0][3] = 0;
  OK(twinmem_halo_bind(plan, &field, 1, NULL, &bound));
  OK(twinmem_bound_start(bound, NULL));
  OK(twinmem_bound_finish(bound, NULL));
  EXPECT(values[rank][3] == (rank == 0 ? 3 : 9));
  OK(twinmem_patch_plan_interior(plan, 0, 1, boxes));
  EXPECT(boxes[0].first[0] == 1U + (size_t)rank && boxes[0].count[0] == 1);
  OK(twinmem_patch_plan_shell(plan, 0, 1, boxes, &count));
  OK(twinmem_halo_plan_explain(plan, &text));
  EXPECT(count == 1 && strstr(text, rank == 0 ? "rank 1:" : "rank 0:") != NULL);
  REFUSED(twinmem_halo_plan_interior(plan, 1, boxes), "another kind of plan");
  twinmem_halo_plan_destroy(&plan);
  REFUSED(twinmem_bound_check(bound), "destroyed");
  twinmem_bound_destroy(&bound);
}

static void a_grid_has_walls_in_every_form_of_exchange(void) {
  const twinmem_grid grid = {.cells = {3, 1, 1}, .ghost = {1}};
  const int neighbours[] = {rank == 0 ? MPI_PROC_NULL : 0, rank == 0 ? 1 : MPI_PROC_NULL};
  int values[] = {0, 1, 2, 3, 0};
  void* const arrays[] = {values};
  twinmem_field field = of_ints(values);
  twinmem_halo_plan plan = NULL;
  twinmem_exchange exchange = NULL;
  twinmem_bound bound = NULL;
  int* const beyond_wall = &values[rank == 0 ? 0 : 4];
  OK(twinmem_halo_plan_create_with_neighbours(MPI_COMM_WORLD, &grid, neighbours, 1, NULL, &plan));
  OK(twinmem_halo_exchange(plan, &field, 1, NULL));
  EXPECT(*beyond_wall == 0 && values[rank == 0 ? 4 : 0] == (rank == 0 ? 1 : 3));

  field.boundaries[0][0].rule = field.boundaries[0][1].rule = TWINMEM_EVEN;
  OK(twinmem_halo_exchange(plan, &field, 1, NULL));
  EXPECT(*beyond_wall == (rank == 0 ? 1 : 3));

  field.boundaries[0][0] = field.boundaries[0][1] = (twinmem_boundary){TWINMEM_ODD, 5};
  OK(twinmem_halo_begin(plan, &field, 1, NULL, &exchange));
  OK(twinmem_halo_end(&exchange));
  EXPECT(*beyond_wall == (rank == 0 ? 9 : 7));

  field.boundaries[0][0] = field.boundaries[0][1] = (twinmem_boundary){TWINMEM_CONSTANT, 42};
  OK(twinmem_halo_bind(plan, &field, 1, NULL, &bound));
  OK(twinmem_bound_enqueue(bound, NULL));
  twinmem_bound_destroy(&bound);
  EXPECT(*beyond_wall == 42);

  field.patches = arrays;
  REFUSED(twinmem_halo_exchange(plan, &field, 1, NULL), "both data and patches");
  field.patch_count = 1;
  REFUSED(twinmem_halo_exchange(plan, &field, 1, NULL), "both data and patches");
  field.data = NULL;
  field.patch_count = (size_t)-1;
  REFUSED(twinmem_halo_exchange(plan, &field, 1, NULL), "is it negative");
  twinmem_halo_plan_destroy(&plan);
}

/* A field with no data is an empty array here, and not an empty list of patches. */
static void a_rank_with_no_entries_passes_no_data(void) {
  const int64_t id = 0;
  const twinmem_mesh mesh = {.form = TWINMEM_SHARED_IDS, .size = rank == 0 ? 1 : 0, .ids = &id};
  const twinmem_exchange_options shared_sum = {.operation = TWINMEM_SHARED_SUM};
  int value = 7;
  twinmem_field field = of_ints(rank == 0 ? &value : NULL);
  twinmem_halo_plan plan = NULL;
  twinmem_migration migration = NULL;
  OK(twinmem_index_plan_create(MPI_COMM_WORLD, &mesh, NULL, &plan));
  OK(twinmem_halo_exchange(plan, &field, 1, &shared_sum));
  OK(twinmem_migration_create(MPI_COMM_WORLD, NULL, &migration));
  OK(twinmem_migration_prepare(migration, &rank, mesh.size, NULL, NULL));
  OK(twinmem_migration_move(migration, &field, 1, NULL));
  EXPECT(value == 7);
  field.boundaries[0][0].rule = TWINMEM_EVEN;
  REFUSED(twinmem_halo_exchange(plan, &field, 1, &shared_sum), "boundary");
  REFUSED(twinmem_migration_move(migration, &field, 1, NULL), "boundary");
  twinmem_migration_destroy(&migration);
  twinmem_halo_plan_destroy(&plan);
}

static void meshes_take_every_form(void) {
  const int32_t entries[] = {0, 1};
  const int64_t ids[] = {rank, other};
  const twinmem_index_list send = {other, &entries[0], 1};
  const twinmem_index_list receive = {other, &entries[1], 1};
  const twinmem_exchange_options shared_sum = {.operation = TWINMEM_SHARED_SUM};
  twinmem_mesh mesh = {TWINMEM_SENDS_AND_RECEIVES, 2, 1, ids, &send, 1, &receive, 1};
  twinmem_mesh lists;
  twinmem_halo_plan plan = NULL;
  OK(twinmem_index_plan_create(MPI_COMM_WORLD, &mesh, NULL, &plan));
  for (int form = TWINMEM_SENDS_AND_RECEIVES; form <= TWINMEM_SHARED_IDS; ++form) {
    const int shared = form == TWINMEM_SHARED_IDS;
    int values[] = {10 + rank, 100};
    const twinmem_field field = of_ints(values);
    mesh.form = (twinmem_mesh_form)form;
    OK(twinmem_index_plan_rebuild(plan, &mesh));
    OK(twinmem_index_plan_self_test(plan, ids, 2));
    twinmem_bound bound = NULL;
    OK(twinmem_halo_bind(plan, &field, 1, shared ? &shared_sum : NULL, &bound));
    OK(twinmem_bound_enqueue(bound, NULL));
    twinmem_bound_destroy(&bound);
    EXPECT(values[1] == (shared ? 110 : 10) + other);
    OK(twinmem_index_plan_lists(plan, &lists));
    EXPECT(lists.size == 2 && lists.receive_count == 1 && lists.receives[0].rank == other);
    EXPECT(shared || (lists.sends[0].indices[0] == 0 && lists.receives[0].indices[0] == 1));
  }
  REFUSED(twinmem_index_plan_self_test(plan, rank == 0 ? NULL : ids, 2), "on rank 0");
  twinmem_halo_plan_destroy(&plan);
}

static void sums_run_on_a_stream(void) {
  double* value = NULL;
  twinmem_stream stream = NULL;
  twinmem_bound sum = NULL;
  const char* text = NULL;
  OK(twinmem_stream_create(&stream));
  OK(twinmem_allocate(1, sizeof *value, &(twinmem_alloc_options){.label = "mass"}, (void**)&value));
  REFUSED(twinmem_bind_allreduce(MPI_COMM_WORLD, value, 1, rank == 0 ? TWINMEM_DOUBLE : TWINMEM_BYTES,
                                 TWINMEM_SUM, NULL, &sum),
          "on rank 1, plain bytes");
  OK(twinmem_bind_allreduce(MPI_COMM_WORLD, twinmem_device_ptr(value), 1, TWINMEM_DOUBLE, TWINMEM_SUM, NULL,
                            &sum));
  *value = 1.5 + rank;
  OK(twinmem_to_device(value, sizeof *value, stream));
  OK(twinmem_bound_enqueue(sum, stream));
  OK(twinmem_to_host(value, sizeof *value, stream));
  OK(twinmem_stream_wait(stream));
  OK(twinmem_bound_check(sum));
  EXPECT(*value == 4);
  OK(twinmem_ranks_report(MPI_COMM_WORLD, TWINMEM_TABLE, &text));
  EXPECT(strstr(text, "mass") != NULL);
  twinmem_bound_destroy(&sum);
  OK(twinmem_release(value, NULL));
  OK(twinmem_stream_destroy(stream));
}

static void complex_numbers_have_only_a_sum(void) {
  double wide[] = {1 + rank, -1 - rank, 5, 7};
  float narrow[] = {1, 2, 3, 4};
  twinmem_bound sum = NULL;
  OK(twinmem_bind_allreduce(MPI_COMM_WORLD, wide, 2, TWINMEM_COMPLEX_DOUBLE, TWINMEM_SUM, NULL, &sum));
  OK(twinmem_bound_enqueue(sum, NULL));
  twinmem_bound_destroy(&sum);
  OK(twinmem_bind_allreduce(MPI_COMM_WORLD, narrow, 1, TWINMEM_COMPLEX_FLOAT, TWINMEM_SUM, NULL, &sum));
  OK(twinmem_bound_enqueue(sum, NULL));
  twinmem_bound_destroy(&sum);
  EXPECT(wide[0] == 3 && wide[1] == -3 && wide[3] == 14 && narrow[1] == 4 && narrow[2] == 3);
  REFUSED(twinmem_bind_allreduce(MPI_COMM_WORLD, wide, 2, TWINMEM_COMPLEX_DOUBLE, TWINMEM_MAX, NULL, &sum),
          "complex");

  const int64_t ids[] = {0};
  const twinmem_mesh mesh = {.form = TWINMEM_SHARED_IDS, .size = 1, .ids = ids};
  twinmem_field field = {.data = wide, .element_bytes = sizeof *wide, .scalar = TWINMEM_COMPLEX_DOUBLE};
  const twinmem_exchange_options shared_sum = {.operation = TWINMEM_SHARED_SUM};
  twinmem_halo_plan plan = NULL;
  OK(twinmem_index_plan_create(MPI_COMM_WORLD, &mesh, NULL, &plan));
  REFUSED(twinmem_halo_exchange(plan, &field, 1, &shared_sum), "the size of one element");
  field.element_bytes *= 2;
  OK(twinmem_halo_exchange(plan, &field, 1, &shared_sum));
  EXPECT(wide[0] == 6 && wide[1] == -6);
  twinmem_halo_plan_destroy(&plan);
}

/* The error comes from the enqueue if that blocks, and otherwise from each call that waits. */
static void waits_report_a_failed_exchange(void) {
  twinmem_stream stream = NULL;
  twinmem_event event = NULL;
  twinmem_bound sum = NULL;
  double* value = NULL;
  int done = 0;
  OK(twinmem_stream_create(&stream));
  OK(twinmem_event_create(&event));
  OK(twinmem_allocate(1, sizeof *value, NULL, (void**)&value));
  OK(twinmem_fill(twinmem_device_ptr(value), 1, sizeof *value, &(double){1}, NULL));
  OK(twinmem_bind_allreduce(MPI_COMM_WORLD, twinmem_device_ptr(value), 1, TWINMEM_DOUBLE, TWINMEM_SUM, NULL,
                            &sum));
  if (rank == 1) twinmem_bound_destroy(&sum);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0 && twinmem_bound_enqueue(sum, stream) == TWINMEM_SUCCESS) {
    OK(twinmem_event_record(event, stream));
    REFUSED(twinmem_stream_wait(stream), "rank 1");
    REFUSED(twinmem_event_wait(event), "rank 1");
    REFUSED(twinmem_event_done(event, &done), "rank 1");
    REFUSED(twinmem_to_host(value, sizeof *value, NULL), "rank 1");
  }
  EXPECT(rank == 1 || strstr(twinmem_error_message(), "destroyed") != NULL);
  twinmem_bound_destroy(&sum);
  twinmem_event_destroy(&event);
  OK(twinmem_release(value, NULL));
  OK(twinmem_stream_destroy(stream));
}

static void particles_migrate(void) {
  const twinmem_space space = {.axes = 1, .bounds = {{0}, {2}}, .periodic = {1}};
  const twinmem_bounds mine = {{rank}, {rank + 1}};
  const int ranks[] = {0, 0};
  double x[4] = {rank + 1.5, rank + 0.25};
  const twinmem_field field = {.data = x, .element_bytes = sizeof *x, .scalar = TWINMEM_DOUBLE};
  twinmem_migration migration = NULL;
  size_t count = 0;
  const char* text = NULL;
  OK(twinmem_migration_create(MPI_COMM_WORLD, NULL, &migration));
  REFUSED(twinmem_migration_set_boxes(migration, &space, rank == 0 ? &mine : NULL, 1), "on rank 1");
  OK(twinmem_migration_set_boxes(migration, &space, &mine, 1));
  OK(twinmem_migration_prepare_positions(migration, &field, 1, 2, NULL, &count));
  REFUSED(twinmem_migration_move(migration, rank == 0 ? &field : NULL, 1, NULL), "on rank 1");
  OK(twinmem_migration_move(migration, &field, 1, NULL));
  EXPECT(count == 2 && x[0] == rank + 0.5);
  OK(twinmem_migration_prepare(migration, ranks, 2, NULL, &count));
  OK(twinmem_migration_move(migration, &field, 1, NULL));
  EXPECT(rank == 0 ? count == 4 && x[3] == 1.25 : count == 0);
  OK(twinmem_migration_explain(migration, &text));
  EXPECT(strstr(text, "rank") != NULL);
  twinmem_migration_destroy(&migration);
}

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  other = 1 - rank;
  OK(twinmem_select_device(MPI_COMM_WORLD, NULL));
  patches_have_walls_and_bind();
  a_grid_has_walls_in_every_form_of_exchange();
  a_rank_with_no_entries_passes_no_data();
  meshes_take_every_form();
  sums_run_on_a_stream();
  complex_numbers_have_only_a_sum();
  waits_report_a_failed_exchange();
  particles_migrate();
  whole_fields_match_an_undivided_array();
  MPI_Finalize();
  return 0;
}
