/* On two ranks. */
#include <twinmem/twinmem_mpi.h>

#include "expect.h"

#define OK(call) EXPECT((call) == TWINMEM_SUCCESS || puts(twinmem_error_message()) == EOF)

static int rank;

static twinmem_field doubles(double* data) {
  return (twinmem_field){.data = data, .element_bytes = sizeof *data, .scalar = TWINMEM_DOUBLE};
}

static void patches(void) {
  const twinmem_domain line = {.axes = 1, .cells = {6}, .ghost = {1}, .periodic = {0}};
  const twinmem_patch mine = {.first = {3 * rank}, .cells = {3}};
  double u[5] = {0};
  void* const arrays[] = {u};
  const twinmem_field field = {.element_bytes = sizeof *u,
                               .scalar = TWINMEM_DOUBLE,
                               .boundaries = {{{TWINMEM_EVEN, 0}, {TWINMEM_NEAREST, 0}}},
                               .patches = arrays,
                               .patch_count = 1};
  twinmem_halo_plan plan = NULL;
  twinmem_exchange exchange = NULL;
  twinmem_bound bound = NULL;
  twinmem_box interior;
  twinmem_box shell[6];
  size_t boxes = 0;
  const char* text = NULL;
  OK(twinmem_patch_plan_create(MPI_COMM_WORLD, &line, NULL, 0, NULL, &plan));
  OK(twinmem_patch_plan_rebuild(plan, &mine, 1));
  OK(twinmem_halo_bind(plan, &field, 1, NULL, &bound));
  for (int way = 0; way < 3; ++way) {
    u[1] = u[3] = way + 10 * rank;
    if (way == 0) {
      OK(twinmem_halo_exchange(plan, &field, 1, NULL));
    } else if (way == 1) {
      OK(twinmem_halo_begin(plan, &field, 1, NULL, &exchange));
      OK(twinmem_halo_end(&exchange));
    } else {
      OK(twinmem_bound_start(bound, NULL));
      OK(twinmem_bound_finish(bound, NULL));
    }
    EXPECT(u[0] == way && u[4] == way + 10);
  }
  OK(twinmem_bound_check(bound));
  OK(twinmem_patch_plan_interior(plan, 0, 1, &interior));
  OK(twinmem_patch_plan_shell(plan, 0, 1, shell, &boxes));
  OK(twinmem_halo_plan_explain(plan, &text));
  EXPECT(interior.count[0] == 2 && boxes == 1 && text[0] != '\0');
  twinmem_bound_destroy(&bound);
  twinmem_halo_plan_destroy(&plan);
}

static void meshes(void) {
  const int64_t ids[] = {rank, 1 - rank};
  double u[] = {rank, -1};
  const twinmem_field field = doubles(u);
  const twinmem_mesh by_ids = {.form = TWINMEM_GHOST_IDS, .size = 2, .owned = 1, .ids = ids};
  const int32_t first = 0;
  const twinmem_index_list send = {.rank = 1 - rank, .indices = &first, .count = 1};
  const twinmem_mesh by_sends = {.form = TWINMEM_SENDS_ONLY, .owned = 1, .sends = &send, .send_count = 1};
  twinmem_mesh lists;
  twinmem_halo_plan plan = NULL;
  twinmem_bound bound = NULL;
  OK(twinmem_index_plan_create(MPI_COMM_WORLD, &by_ids, NULL, &plan));
  OK(twinmem_index_plan_rebuild(plan, &by_sends));
  OK(twinmem_index_plan_self_test(plan, ids, 2));
  OK(twinmem_index_plan_lists(plan, &lists));
  OK(twinmem_halo_bind(plan, &field, 1, NULL, &bound));
  OK(twinmem_bound_enqueue(bound, NULL));
  EXPECT(u[1] == 1 - rank && lists.receive_count == 1 && lists.receives[0].indices[0] == 1);
  twinmem_bound_destroy(&bound);
  twinmem_halo_plan_destroy(&plan);

  OK(twinmem_bind_allreduce(MPI_COMM_WORLD, u, 2, TWINMEM_DOUBLE, TWINMEM_MAX, NULL, &bound));
  OK(twinmem_bound_enqueue(bound, NULL));
  EXPECT(u[0] == 1 && u[1] == 1);
  twinmem_bound_destroy(&bound);
}

static void particles(void) {
  const twinmem_space space = {1, {{0}, {2}}, {0}, 1};
  const twinmem_bounds mine = {.lower = {rank}, .upper = {rank + 1}};
  const int dropped = -1;
  double x[] = {1.5 - rank, 8};
  const twinmem_field positions = doubles(x);
  twinmem_migration migration = NULL;
  size_t count = 0;
  const char* text = NULL;
  OK(twinmem_migration_create(MPI_COMM_WORLD, NULL, &migration));
  OK(twinmem_migration_set_boxes(migration, &space, &mine, 1));
  OK(twinmem_migration_prepare_positions(migration, &positions, 1, 2, NULL, &count));
  OK(twinmem_migration_move(migration, &positions, 1, NULL));
  EXPECT(count == 1 && x[0] == rank + 0.5);
  OK(twinmem_migration_prepare(migration, &dropped, 1, NULL, &count));
  OK(twinmem_migration_explain(migration, &text));
  EXPECT(count == 0 && text != NULL);
  twinmem_migration_destroy(&migration);
}

int main(int argc, char** argv) {
  int level = 0;
  const char* text = NULL;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  OK(twinmem_select_device(MPI_COMM_WORLD, NULL));
  patches();
  meshes();
  particles();
  OK(twinmem_ranks_report(MPI_COMM_WORLD, TWINMEM_JSON, &text));
  EXPECT(text[0] == '{');
  return MPI_Finalize();
}
