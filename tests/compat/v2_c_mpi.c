/* This program runs on two ranks. It uses what release 2.0 added to the C interface, with and without MPI. */
#include <string.h>

#include <twinmem/twinmem_mpi.h>

#include "expect.h"

/* Ends the program, with twinmem's message, if the call fails. */
#define OK(call) EXPECT((call) == TWINMEM_SUCCESS || puts(twinmem_error_message()) == EOF)

static const twinmem_domain domain = {.axes = 2, .cells = {4, 3}, .ghost = {1, 1}, .periodic = {1, 1}};
static int rank;
static twinmem_patch mine;
/* This is the rank's 2 x 3 cells with their ghosts. Cell (x, y) of the domain holds x + 4 y. */
static double u[5][4];

static twinmem_field field_of(void* data) {
  return (twinmem_field){.data = data, .element_bytes = sizeof(double), .scalar = TWINMEM_DOUBLE};
}

static void allocation(void) {
  const int device = 0;
  twinmem_alloc_options options = {.label = "u", .device = &device, .present = TWINMEM_NO_DIRECTIVES};
  void* block = NULL;
  size_t blocks = 0;
  OK(twinmem_pool_create("pool", 1U << 26U, &options.pool));
  OK(twinmem_scope_create("scope", 1, &options.scope));
  OK(twinmem_allocate(8, sizeof(double), &options, &block));
  OK(twinmem_scope_size(options.scope, &blocks));
  EXPECT(blocks == 1);
  OK(twinmem_let_sides_differ(block));
  EXPECT(twinmem_let_sides_differ(&blocks) == TWINMEM_INVALID_POINTER);
  OK(twinmem_scope_release(options.scope, block, NULL));
  twinmem_scope_destroy(&options.scope);
  twinmem_pool_destroy(&options.pool);
}

static void decomposition(void) {
  const int fixed[3] = {0, 1, 0};
  int ranks[3];
  OK(twinmem_arrange_ranks(2, &domain, fixed, ranks));
  OK(twinmem_decompose(MPI_COMM_WORLD, &domain, ranks, &mine));
  EXPECT(ranks[0] == 2 && mine.first[0] == 2 * rank && mine.cells[0] == 2 && mine.cells[1] == 3);
  for (int y = 0; y < 3; ++y) {
    for (int x = 0; x < 2; ++x) u[y + 1][x + 1] = mine.first[0] + x + 4 * y;
  }
}

/* Exchanges along x only. The second field lacks the y axis, and has two components in each cell. */
static void layouts(twinmem_halo_plan plan) {
  const twinmem_exchange_options only_x = {.skipped_axes = {0, 1}};
  double surface[4][2] = {{-1, -1}, {rank, rank}, {rank, rank}, {-1, -1}};
  void* const arrays[] = {surface};
  const twinmem_field fields[] = {field_of(u),
                                  {.element_bytes = sizeof(double),
                                   .patches = arrays,
                                   .patch_count = 1,
                                   .dimensions = "cx",
                                   .component_counts = {2}}};
  OK(twinmem_halo_exchange(plan, fields, 2, &only_x));
  EXPECT(u[1][3] == 2 - 2 * rank && u[0][1] == 0 && surface[0][1] == 1 - rank && surface[3][0] == 1 - rank);
}

/* The cells hold 0 to 11, so their sum is 66 and the sum of their squares is 506. */
static void reductions(twinmem_halo_plan plan) {
  twinmem_field_index where;
  const twinmem_reduction list[] = {{.reduce = TWINMEM_SUM, .first = field_of(u)},
                                    {.reduce = TWINMEM_DOT, .first = field_of(u), .second = field_of(u)},
                                    {.reduce = TWINMEM_MAX, .first = field_of(u), .where = &where}};
  double results[2];
  twinmem_bound bound = NULL;
  OK(twinmem_halo_reduce(plan, list, 2, NULL, results));
  EXPECT(results[0] == 66 && results[1] == 506);
  OK(twinmem_halo_bind_reduce(plan, &list[2], 1, results, &bound));
  OK(twinmem_bound_enqueue(bound, NULL));
  EXPECT(results[0] == 11 && where.index[0] == 3 && where.index[1] == 2 && where.component == 0);
  twinmem_bound_destroy(&bound);
}

static void complex_sum(void* parts, twinmem_scalar scalar) {
  twinmem_bound bound = NULL;
  OK(twinmem_bind_allreduce(MPI_COMM_WORLD, parts, 1, scalar, TWINMEM_SUM, NULL, &bound));
  OK(twinmem_bound_enqueue(bound, NULL));
  twinmem_bound_destroy(&bound);
}

static void complex_sums(void) {
  float narrow[2] = {1, (float)rank};
  double wide[2] = {1, rank};
  complex_sum(narrow, TWINMEM_COMPLEX_FLOAT);
  complex_sum(wide, TWINMEM_COMPLEX_DOUBLE);
  EXPECT(narrow[0] == 2 && narrow[1] == 1 && wide[0] == 2 && wide[1] == 1);
}

/* Gathers the whole domain on both ranks, first with x fastest and then with y fastest. */
static void redistribution(void) {
  const twinmem_patch everything = {.cells = {4, 3}};
  const twinmem_layout shares = {.patches = &mine, .patch_count = 1, .ghost = {1, 1}};
  const twinmem_layout whole = {.patches = &everything, .patch_count = 1};
  double all[12] = {0};
  twinmem_field_copy copy = {.from = field_of(u), .to = field_of(all)};
  twinmem_redistribution gather = NULL;
  twinmem_bound bound = NULL;
  const char* text = NULL;
  OK(twinmem_redistribution_create(MPI_COMM_WORLD, &domain, &shares, &whole, NULL, &gather));
  OK(twinmem_redistribution_copy(gather, &copy, 1, NULL));
  EXPECT(all[1] == 1 && all[11] == 11);

  copy.to = (twinmem_field){
      .data = all, .element_bytes = sizeof *all, .scalar = TWINMEM_DOUBLE, .order = {1, 0, 2}};
  OK(twinmem_redistribution_bind(gather, &copy, 1, &bound));
  OK(twinmem_bound_enqueue(bound, NULL));
  EXPECT(all[1] == 4 && all[3] == 1);
  OK(twinmem_redistribution_explain(gather, &text));
  EXPECT(strstr(text, "rank") != NULL);
  twinmem_bound_destroy(&bound);
  twinmem_redistribution_destroy(&gather);
  EXPECT(gather == NULL);
}

int main(void) {
  int level = 0;
  twinmem_halo_plan plan = NULL;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  allocation();
  decomposition();
  OK(twinmem_patch_plan_create(MPI_COMM_WORLD, &domain, &mine, 1, NULL, &plan));
  layouts(plan);
  reductions(plan);
  twinmem_halo_plan_destroy(&plan);
  complex_sums();
  redistribution();
  MPI_Finalize();
  return 0;
}
