/* Every enumerator of twinmem_mpi.h reaches the library with its own meaning. The program runs on two ranks
 * of `sim`, with TWINMEM_TRANSPORT=staged. exchanges_test.c covers the forms of a mesh and complex numbers,
 * and whole_fields.c covers TWINMEM_DOT. */
#include <twinmem/twinmem_mpi.h>

#include "checks.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static int rank = 0;

/* Exchanges a field on a grid of one rank, whose neighbours are all `neighbour`. */
static twinmem_status exchange(twinmem_grid grid, int axes, int neighbour, twinmem_field field,
                               twinmem_operation operation) {
  const int neighbours[] = {neighbour, neighbour, neighbour, neighbour, neighbour, neighbour};
  const twinmem_exchange_options options = {.operation = operation};
  twinmem_halo_plan plan = NULL;
  field.element_bytes = sizeof(int);
  field.scalar = TWINMEM_INT32;
  OK(twinmem_halo_plan_create_with_neighbours(MPI_COMM_SELF, &grid, neighbours, axes, NULL, &plan));
  const twinmem_status status = twinmem_halo_exchange(plan, &field, 1, &options);
  twinmem_halo_plan_destroy(&plan);
  return status;
}

/* Each centring gives the array another length, and its last value is a ghost. */
static void centrings(void) {
  const twinmem_grid grid = {.cells = {1, 2, 4}, .ghost = {1, 1, 1}};
  const struct {
    twinmem_centring centring;
    int length;
  } cases[] = {{TWINMEM_CELL, 3 * 4 * 6},   {TWINMEM_FACE_X, 4 * 4 * 6}, {TWINMEM_FACE_Y, 3 * 5 * 6},
               {TWINMEM_FACE_Z, 3 * 4 * 7}, {TWINMEM_EDGE_X, 3 * 5 * 7}, {TWINMEM_EDGE_Y, 4 * 4 * 7},
               {TWINMEM_EDGE_Z, 4 * 5 * 6}, {TWINMEM_VERTEX, 4 * 5 * 7}};
  for (size_t i = 0; i < COUNT(cases); ++i) {
    const int length = cases[i].length;
    int values[141];
    for (int j = 0; j < 141; ++j) values[j] = j;
    OK(exchange(grid, 3, 0, (twinmem_field){.data = values, .centring = cases[i].centring}, TWINMEM_FORWARD));
    EXPECT(values[length - 1] != length - 1);
    for (int j = length; j < 141; ++j) EXPECT(values[j] == j);
  }
}

static void component_axes(void) {
  const twinmem_grid grid = {.cells = {2}, .ghost = {1}};
  const struct {
    twinmem_component_axis axis;
    int first_ghost;
  } cases[] = {{TWINMEM_COMPONENTS_FIRST, 4}, {TWINMEM_COMPONENTS_LAST, 2}};
  for (size_t i = 0; i < COUNT(cases); ++i) {
    int values[] = {0, 1, 2, 3, 4, 5, 6, 7};
    const twinmem_field field = {.data = values, .components = 2, .component_axis = cases[i].axis};
    OK(exchange(grid, 1, 0, field, TWINMEM_FORWARD));
    EXPECT(values[0] == cases[i].first_ghost);
  }
}

static void boundary_rules(void) {
  const twinmem_grid grid = {.cells = {2}, .ghost = {2}};
  const struct {
    twinmem_boundary_rule rule;
    int outer_ghost;
  } cases[] = {
      {TWINMEM_KEEP, 0}, {TWINMEM_EVEN, 2}, {TWINMEM_ODD, 8}, {TWINMEM_NEAREST, 1}, {TWINMEM_CONSTANT, 5}};
  for (size_t i = 0; i < COUNT(cases); ++i) {
    int values[] = {0, 0, 1, 2, 0, 0};
    const twinmem_field field = {.data = values, .boundaries = {{{cases[i].rule, 5}}}};
    OK(exchange(grid, 1, MPI_PROC_NULL, field, TWINMEM_FORWARD));
    EXPECT(values[0] == cases[i].outer_ghost);
  }
}

static void operations(void) {
  const twinmem_grid grid = {.cells = {2}, .ghost = {1}};
  const struct {
    twinmem_operation operation;
    int result[4];
  } cases[] = {{TWINMEM_FORWARD, {7, 1, 7, 1}},
               {TWINMEM_REVERSE_SUM, {5, 4, 12, 3}},
               {TWINMEM_REVERSE_MIN, {5, 1, 5, 3}},
               {TWINMEM_REVERSE_MAX, {5, 3, 7, 3}}};
  for (size_t i = 0; i < COUNT(cases); ++i) {
    int values[] = {5, 1, 7, 3};
    OK(exchange(grid, 1, 0, (twinmem_field){.data = values}, cases[i].operation));
    EXPECT(memcmp(values, cases[i].result, sizeof values) == 0);
  }
  REFUSED(exchange(grid, 1, 0, (twinmem_field){.data = (int[4]){0}}, TWINMEM_SHARED_SUM), "SharedSum");
}

static void reduce(void* values, twinmem_scalar scalar, twinmem_reduce reduction) {
  twinmem_bound bound = NULL;
  OK(twinmem_bind_allreduce(MPI_COMM_WORLD, values, 1, scalar, reduction, NULL, &bound));
  OK(twinmem_bound_enqueue(bound, NULL));
  twinmem_bound_destroy(&bound);
}

/* Rank 0 has -1, which is the greatest value of an unsigned type. The fourth value must stay as it is. */
#define EXPECT_REDUCTIONS(Type, scalar)                                  \
  do {                                                                   \
    const Type own = (Type)(rank == 0 ? -1 : 3);                         \
    const Type minus_one = (Type)(-1);                                   \
    Type values[] = {own, own, own, own};                                \
    reduce(&values[0], scalar, TWINMEM_SUM);                             \
    reduce(&values[1], scalar, TWINMEM_MIN);                             \
    reduce(&values[2], scalar, TWINMEM_MAX);                             \
    EXPECT(values[0] == 2 && values[1] < values[2] && values[3] == own); \
    EXPECT(values[1] + values[2] == minus_one + 3);                      \
  } while (0)

static void scalars_and_reductions(void) {
  twinmem_bound bound = NULL;
  EXPECT_REDUCTIONS(float, TWINMEM_FLOAT);
  EXPECT_REDUCTIONS(double, TWINMEM_DOUBLE);
  EXPECT_REDUCTIONS(int32_t, TWINMEM_INT32);
  EXPECT_REDUCTIONS(int64_t, TWINMEM_INT64);
  EXPECT_REDUCTIONS(uint32_t, TWINMEM_UINT32);
  EXPECT_REDUCTIONS(uint64_t, TWINMEM_UINT64);
  REFUSED(twinmem_bind_allreduce(MPI_COMM_WORLD, &rank, 1, TWINMEM_BYTES, TWINMEM_SUM, NULL, &bound),
          "plain bytes");
}

/* A transport that this MPI or this build lacks is named in the error. */
static void transports(void) {
  const twinmem_grid grid = {.cells = {2}, .ghost = {1}};
  const int neighbours[] = {1 - rank, 1 - rank};
  const struct {
    twinmem_transport transport;
    const char* name;
  } cases[] = {{TWINMEM_TRANSPORT_DEFAULT, ": staged"}, {TWINMEM_TRANSPORT_AUTO, ": ipc"},
               {TWINMEM_TRANSPORT_STAGED, ": staged"},  {TWINMEM_TRANSPORT_DIRECT, "direct"},
               {TWINMEM_TRANSPORT_IPC, ": ipc"},        {TWINMEM_TRANSPORT_NCCL, "nccl"}};
  for (size_t i = 0; i < COUNT(cases); ++i) {
    const twinmem_plan_options options = {.transport = cases[i].transport};
    const char* text = NULL;
    twinmem_halo_plan plan = NULL;
    if (twinmem_halo_plan_create_with_neighbours(MPI_COMM_WORLD, &grid, neighbours, 1, &options, &plan) ==
        TWINMEM_SUCCESS) {
      OK(twinmem_halo_plan_explain(plan, &text));
    } else {
      text = twinmem_error_message();
    }
    EXPECT(strstr(text, cases[i].name) != NULL);
    twinmem_halo_plan_destroy(&plan);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  centrings();
  component_axes();
  boundary_rules();
  operations();
  scalars_and_reductions();
  transports();
  return MPI_Finalize();
}
