/* Compares reductions, redistributions and exchanges of arrays in any order with one undivided array, on two
 * ranks. */
#include "whole_fields.h"

#include <math.h>

#include <twinmem/twinmem_mpi.h>

#include "checks.h"

enum { NX = 5, NY = 4, NZ = 3 };

static const twinmem_domain domain = {.axes = 3, .cells = {NX, NY, NZ}, .ghost = {1, 1, 1}};
static const twinmem_patch everything = {.cells = {NX, NY, NZ}};
static int rank = 0;

/* Returns a value of the undivided array. The values differ, and are integers, so that any sum of them is
 * exact. */
static double undivided(const int cell[3]) {
  return ((((cell[0] + (NX * (cell[1] + (NY * cell[2])))) * 37) + 11) % 61) - 25;
}

/* Holds the mirrored array of one patch. */
typedef struct PatchArray {
  twinmem_patch patch;
  int ghost;
  int order[3];
  size_t size;
  double* values;
} PatchArray;

/* Finds the cell of the array's element `i`, and returns whether the patch owns it. */
static int locate(const PatchArray* array, size_t i, int cell[3]) {
  int owned = 1;
  int rest = (int)i;
  for (int dimension = 0; dimension < 3; ++dimension) {
    const int axis = array->order[dimension];
    const int extent = array->patch.cells[axis] + (2 * array->ghost);
    const int offset = (rest % extent) - array->ghost;
    rest /= extent;
    owned = owned && offset >= 0 && offset < array->patch.cells[axis];
    cell[axis] = array->patch.first[axis] + offset;
  }
  return owned;
}

/* Makes an array that holds `scale` times the undivided array on both sides, with NaN in its ghosts. */
static PatchArray make_array(twinmem_patch patch, int ghost, const int order[3], double scale) {
  PatchArray array = {patch, ghost, {order[0], order[1], order[2]}, 1, NULL};
  int cell[3];
  for (int axis = 0; axis < 3; ++axis) array.size *= (size_t)patch.cells[axis] + (2 * (size_t)ghost);
  OK(twinmem_allocate(array.size, sizeof(double), NULL, (void**)&array.values));
  for (size_t i = 0; i < array.size; ++i)
    array.values[i] = locate(&array, i, cell) ? scale * undivided(cell) : NAN;
  OK(twinmem_to_device(array.values, array.size * sizeof(double), NULL));
  return array;
}

static int holds_undivided(const PatchArray* array) {
  int cell[3];
  for (size_t i = 0; i < array->size; ++i) {
    if (locate(array, i, cell) ? array->values[i] != undivided(cell) : !isnan(array->values[i])) return 0;
  }
  return 1;
}

static twinmem_field field_of(const PatchArray* array, twinmem_side side) {
  return (twinmem_field){.data = side == TWINMEM_DEVICE ? twinmem_device_ptr(array->values) : array->values,
                         .element_bytes = sizeof(double),
                         .scalar = TWINMEM_DOUBLE,
                         .order = {array->order[0], array->order[1], array->order[2]}};
}

static twinmem_patch share(int x, int y, int z) {
  twinmem_patch mine;
  OK(twinmem_decompose(MPI_COMM_WORLD, &domain, (const int[]){x, y, z}, &mine));
  return mine;
}

static void domains_are_cut_as_asked(void) {
  const twinmem_domain strip = {.axes = 2, .cells = {4, 60}, .ghost = {1, 1}};
  const twinmem_patch slab = share(0, 1, 1);
  twinmem_patch mine;
  int ranks[3] = {2, 0, 0};
  int cells = 0;
  MPI_Allreduce(&slab.cells[0], &cells, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT(cells == NX && slab.first[0] == rank * (NX - slab.cells[0]) && slab.cells[1] == NY &&
         slab.first[2] == 0);
  OK(twinmem_decompose(MPI_COMM_WORLD, &strip, NULL, &mine));
  EXPECT(mine.first[0] == 0 && mine.cells[0] == 4 && mine.first[1] == 30 * rank && mine.cells[1] == 30);
  OK(twinmem_arrange_ranks(6, &strip, ranks, ranks));
  EXPECT(ranks[0] == 2 && ranks[1] == 3 && ranks[2] == 1);
  REFUSED(twinmem_arrange_ranks(7, &strip, ranks, ranks), "7 rank");
  REFUSED(twinmem_decompose(MPI_COMM_WORLD, &strip, ranks, &mine), "2 rank");
  REFUSED(twinmem_decompose(MPI_COMM_WORLD, NULL, NULL, &mine), "'domain' is NULL");
  REFUSED(twinmem_arrange_ranks(2, &strip, NULL, NULL), "'ranks' is NULL");
}

/* Holds the sum, the dot product with twice the array, the minimum and the maximum, and the places of the
 * last two. */
typedef struct Statistics {
  double results[4];
  twinmem_field_index places[2];
} Statistics;

static void expect_undivided_statistics(const Statistics* found) {
  const PatchArray whole = {everything, 0, {0, 1, 2}, (size_t)NX * NY * NZ, NULL};
  double sum = 0;
  double dot = 0;
  int cell[3];
  for (size_t i = 0; i < whole.size; ++i) {
    locate(&whole, i, cell);
    sum += undivided(cell);
    dot += 2 * undivided(cell) * undivided(cell);
    EXPECT(found->results[2] <= undivided(cell) && undivided(cell) <= found->results[3]);
  }
  EXPECT(found->results[0] == sum && found->results[1] == dot);
  for (int i = 0; i < 2; ++i) {
    for (int axis = 0; axis < 3; ++axis) cell[axis] = (int)found->places[i].index[axis];
    EXPECT(undivided(cell) == found->results[2 + i] && found->places[i].component == 0);
  }
}

/* Reduces at once into host memory, and then as a bound exchange into device memory. */
static void expect_reductions(twinmem_halo_plan plan, twinmem_field u, twinmem_field twice,
                              twinmem_stream stream) {
  Statistics at_once = {0};
  Statistics* mirrored = NULL;
  twinmem_bound bound = NULL;
  twinmem_reduction reductions[] = {{.first = u},
                                    {.reduce = TWINMEM_DOT, .first = u, .second = twice},
                                    {.reduce = TWINMEM_MIN, .first = u, .where = &at_once.places[0]},
                                    {.reduce = TWINMEM_MAX, .first = u, .where = &at_once.places[1]}};
  OK(twinmem_halo_reduce(plan, reductions, 4, stream, at_once.results));
  expect_undivided_statistics(&at_once);

  OK(twinmem_allocate(1, sizeof *mirrored, NULL, (void**)&mirrored));
  reductions[2].where = twinmem_device_ptr(&mirrored->places[0]);
  reductions[3].where = twinmem_device_ptr(&mirrored->places[1]);
  OK(twinmem_halo_bind_reduce(plan, reductions, 4, twinmem_device_ptr(mirrored->results), &bound));
  OK(twinmem_bound_enqueue(bound, stream));
  OK(twinmem_to_host(mirrored, sizeof *mirrored, stream));
  OK(twinmem_stream_wait(stream));
  expect_undivided_statistics(mirrored);
  twinmem_bound_destroy(&bound);
  OK(twinmem_release(mirrored, NULL));
}

static void grids_and_patches_reduce(twinmem_stream stream) {
  const twinmem_patch mine = share(0, 0, 0);
  const twinmem_grid grid = {.cells = {mine.cells[0], mine.cells[1], mine.cells[2]}, .ghost = {1, 1, 1}};
  const PatchArray u = make_array(mine, 1, (const int[]){2, 0, 1}, 1);
  const PatchArray twice = make_array(mine, 1, (const int[]){rank, 1 - rank, 2}, 2);
  twinmem_halo_plan plan = NULL;
  MPI_Comm cartesian = MPI_COMM_NULL;
  int ranks[3];
  OK(twinmem_arrange_ranks(2, &domain, NULL, ranks));
  MPI_Cart_create(MPI_COMM_WORLD, 3, ranks, domain.periodic, 0, &cartesian);
  OK(twinmem_halo_plan_create(cartesian, &grid, NULL, &plan));
  expect_reductions(plan, field_of(&u, TWINMEM_DEVICE), field_of(&twice, TWINMEM_DEVICE), stream);
  twinmem_halo_plan_destroy(&plan);
  MPI_Comm_free(&cartesian);
  OK(twinmem_patch_plan_create(MPI_COMM_WORLD, &domain, &mine, 1, NULL, &plan));
  expect_reductions(plan, field_of(&u, TWINMEM_HOST), field_of(&twice, TWINMEM_HOST), stream);
  twinmem_halo_plan_destroy(&plan);
  OK(twinmem_release(u.values, NULL));
  OK(twinmem_release(twice.values, NULL));
}

/* Rank 1 has no patch, and then one patch of no cells. Its field has no data in both cases. */
static void a_rank_may_have_no_cells(void) {
  const twinmem_domain line = {.axes = 1, .cells = {2}};
  const twinmem_patch mine = {{2 * rank}, {2 - (2 * rank)}};
  int values[] = {3, 4};
  const twinmem_reduction sum = {
      .first = {.data = rank == 0 ? values : NULL, .element_bytes = sizeof(int), .scalar = TWINMEM_INT32}};
  twinmem_halo_plan plan = NULL;
  double results[2] = {0};
  OK(twinmem_patch_plan_create(MPI_COMM_WORLD, &line, &mine, rank == 0 ? 1 : 0, NULL, &plan));
  OK(twinmem_halo_reduce(plan, &sum, 1, NULL, &results[0]));
  OK(twinmem_patch_plan_rebuild(plan, &mine, 1));
  OK(twinmem_halo_reduce(plan, &sum, 1, NULL, &results[1]));
  EXPECT(results[0] == 7 && results[1] == 7);
  twinmem_halo_plan_destroy(&plan);
}

static void meshes_reduce_after_bad_input(void) {
  const int64_t ids[] = {70 + rank, 71 - rank};
  const twinmem_mesh mesh = {.form = TWINMEM_GHOST_IDS, .size = 2, .owned = 1, .ids = ids};
  float values[] = {1.5F + (float)rank, 99};
  twinmem_field_index where = {{0}, 0};
  const twinmem_reduction good = {
      .reduce = TWINMEM_MAX,
      .first = {.data = values, .element_bytes = sizeof(float), .scalar = TWINMEM_FLOAT},
      .where = &where};
  twinmem_reduction bad[] = {good, good, good, good, good, good};
  const char* const causes[] = {"9 is not a twinmem_reduce",
                                "has a 'where'",
                                "has a second field",
                                "the second field of reduction 0: element_bytes is 0",
                                "plain bytes",
                                "no dimensions"};
  twinmem_halo_plan plan = NULL;
  twinmem_bound bound = NULL;
  double result = 0;
  bad[0].reduce = (twinmem_reduce)9;
  bad[1].reduce = TWINMEM_SUM;
  bad[2].second = good.first;
  bad[3] = (twinmem_reduction){.reduce = TWINMEM_DOT, .first = good.first};
  bad[4].first.scalar = TWINMEM_BYTES;
  bad[5].first.component_counts[0] = 2;
  OK(twinmem_index_plan_create(MPI_COMM_WORLD, &mesh, NULL, &plan));
  for (size_t i = 0; i < sizeof bad / sizeof *bad; ++i) {
    REFUSED(twinmem_halo_reduce(plan, rank == 1 ? &bad[i] : &good, 1, NULL, &result), causes[i]);
    REFUSED(twinmem_halo_bind_reduce(plan, rank == 1 ? &bad[i] : &good, 1, &result, &bound), causes[i]);
  }
  REFUSED(twinmem_halo_reduce(plan, &good, 1, NULL, rank == 0 ? NULL : &result), "'results' is NULL");
  REFUSED(twinmem_halo_bind_reduce(plan, &good, 1, &result, rank == 0 ? NULL : &bound), "on rank 0");
  REFUSED(twinmem_bind_allreduce(MPI_COMM_WORLD, &result, 1, TWINMEM_DOUBLE,
                                 rank == 0 ? TWINMEM_SUM : TWINMEM_DOT, NULL, &bound),
          "no TWINMEM_DOT");
  EXPECT(result == 0 && bound == NULL);
  OK(twinmem_halo_reduce(plan, &good, 1, NULL, &result));
  EXPECT(result == 2.5 && where.index[0] == 71);
  twinmem_halo_plan_destroy(&plan);
}

static void slabs_are_transposed(twinmem_stream stream) {
  const PatchArray x_slab = make_array(share(2, 1, 1), 1, (const int[]){0, 1, 2}, 1);
  const PatchArray z_slab = make_array(share(1, 1, 2), 2, (const int[]){1, 2, 0}, 0);
  const twinmem_layout from = {&x_slab.patch, 1, {1, 1, 1}};
  const twinmem_layout to = {&z_slab.patch, 1, {2, 2, 2}};
  const twinmem_layout whole = {.patches = &everything, .patch_count = 1};
  const twinmem_layout missing = {.patch_count = 1};
  const twinmem_field_copy copy = {field_of(&x_slab, TWINMEM_DEVICE), field_of(&z_slab, TWINMEM_DEVICE)};
  twinmem_field_copy bad = copy;
  twinmem_redistribution transpose = NULL;
  twinmem_bound bound = NULL;
  const char* text = NULL;
  REFUSED(twinmem_redistribution_create(MPI_COMM_WORLD, &domain, &whole, &to, NULL, &transpose), "overlap");
  REFUSED(twinmem_redistribution_create(MPI_COMM_WORLD, &domain, &from, rank == 1 ? &missing : &to, NULL,
                                        &transpose),
          "on rank 1, the argument 'to->patches' is NULL");
  REFUSED(twinmem_redistribution_copy(transpose, &copy, 1, NULL), "'redistribution' is NULL");
  OK(twinmem_redistribution_create(MPI_COMM_WORLD, &domain, &from, &to, NULL, &transpose));
  bad.to.element_bytes = rank == 1 ? 0 : sizeof(double);
  REFUSED(twinmem_redistribution_copy(transpose, &bad, 1, stream), "on rank 1, the target of field 0");
  REFUSED(twinmem_redistribution_bind(transpose, &bad, 1, &bound), "on rank 1, the target of field 0");
  REFUSED(twinmem_redistribution_copy(transpose, rank == 0 ? NULL : &copy, 1, stream), "on rank 0");
  OK(twinmem_redistribution_copy(transpose, &copy, 1, stream));
  OK(twinmem_to_host(z_slab.values, z_slab.size * sizeof(double), stream));
  OK(twinmem_stream_wait(stream));
  EXPECT(holds_undivided(&z_slab));
  OK(twinmem_redistribution_explain(transpose, &text));
  EXPECT(strstr(text, rank == 0 ? "rank 1:" : "rank 0:") != NULL);
  twinmem_redistribution_destroy(&transpose);
  EXPECT(transpose == NULL);
  OK(twinmem_release(x_slab.values, NULL));
  OK(twinmem_release(z_slab.values, NULL));
}

/* Rank 0 gathers the domain into two host arrays, and rank 1 leaves its target zero. */
static void one_rank_gathers_into_two_patches(twinmem_stream stream) {
  const int order[] = {0, 1, 2};
  const twinmem_patch halves[] = {{{0, 0, 0}, {NX, 1, NZ}}, {{0, 1, 0}, {NX, NY - 1, NZ}}};
  const PatchArray slab = make_array(share(2, 1, 1), 0, order, 1);
  const PatchArray gathered[] = {make_array(halves[0], 0, order, 0), make_array(halves[1], 0, order, 0)};
  void* const arrays[] = {gathered[0].values, gathered[1].values};
  const twinmem_layout from = {.patches = &slab.patch, .patch_count = 1};
  const twinmem_layout to = {.patches = halves, .patch_count = rank == 0 ? 2 : 0};
  twinmem_field_copy copy = {.from = field_of(&slab, TWINMEM_DEVICE)};
  twinmem_redistribution gather = NULL;
  twinmem_bound bound = NULL;
  if (rank == 0)
    copy.to = (twinmem_field){
        .element_bytes = sizeof(double), .scalar = TWINMEM_DOUBLE, .patches = arrays, .patch_count = 2};
  OK(twinmem_redistribution_create(MPI_COMM_WORLD, &domain, &from, &to, NULL, &gather));
  OK(twinmem_redistribution_bind(gather, &copy, 1, &bound));
  OK(twinmem_bound_start(bound, stream));
  OK(twinmem_bound_finish(bound, NULL));
  for (int i = 0; i < 2; ++i) EXPECT(holds_undivided(&gathered[i]) == (rank == 0));
  twinmem_bound_destroy(&bound);
  twinmem_redistribution_destroy(&gather);
  OK(twinmem_release(slab.values, NULL));
  for (int i = 0; i < 2; ++i) OK(twinmem_release(gathered[i].values, NULL));
}

/* The plan is periodic in x and y, and each rank has 2 x 2 of its 4 x 2 cells. The levels and the tracers
 * count as components. */
static void a_model_exchanges_one_axis_and_then_both(void) {
  const twinmem_domain plane = {.axes = 2, .cells = {4, 2}, .ghost = {1, 1}, .periodic = {1, 1}};
  const twinmem_patch mine = {{2 * rank, 0}, {2, 2}};
  double q[2][4][3][4];
  double ps[4][4];
  const twinmem_field fields[] = {
      {.data = q, .element_bytes = sizeof(double), .dimensions = "xzyc", .component_counts = {3, 2}},
      {.data = ps, .element_bytes = sizeof(double), .dimensions = "yx"}};
  const twinmem_exchange_options x_only = {.skipped_axes = {0, 1}};
  twinmem_halo_plan plan = NULL;
  OK(twinmem_patch_plan_create(MPI_COMM_WORLD, &plane, &mine, 1, NULL, &plan));
  for (int axes = 0; axes <= 2; ++axes) {
    if (axes != 0) OK(twinmem_halo_exchange(plan, fields, 2, axes == 1 ? &x_only : NULL));
    for (int n = 0; n < 2 * 4 * 3 * 4; ++n) {
      const int i = n % 4;
      const int k = n / 4 % 3;
      const int j = n / 12 % 4;
      const int tracer = n / 48;
      const int filled = (axes >= 1 || i == 1 || i == 2) && (axes == 2 || j == 1 || j == 2);
      const double surface =
          filled ? undivided((const int[]){((2 * rank) + i + 3) % 4, (j + 1) % 2, 0}) : -99;
      const double volume = surface + (100 * k) + (1000 * tracer);
      if (axes == 0) {
        ps[i][j] = surface;
        q[tracer][j][k][i] = volume;
      }
      EXPECT(ps[i][j] == surface && q[tracer][j][k][i] == volume);
    }
  }
  twinmem_halo_plan_destroy(&plan);
}

void whole_fields_match_an_undivided_array(void) {
  twinmem_stream stream = NULL;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  OK(twinmem_stream_create(&stream));
  domains_are_cut_as_asked();
  grids_and_patches_reduce(stream);
  a_rank_may_have_no_cells();
  meshes_reduce_after_bad_input();
  slabs_are_transposed(stream);
  one_rank_gathers_into_two_patches(stream);
  a_model_exchanges_one_axis_and_then_both();
  OK(twinmem_stream_destroy(stream));
}
