#include <stdio.h>

#include <twinmem/twinmem_mpi.h>

static void check(twinmem_status status) {
  if (status == TWINMEM_SUCCESS) return;
  puts(twinmem_error_message());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char** argv) {
  int rank = 0;
  int device = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  check(twinmem_select_device(MPI_COMM_WORLD, &device));

  const twinmem_domain domain = {.axes = 2, .cells = {48, 32}, .ghost = {1, 1}, .periodic = {1, 1}};
  twinmem_patch mine;
  twinmem_halo_plan plan = NULL;
  check(twinmem_decompose(MPI_COMM_WORLD, &domain, NULL, &mine));
  check(twinmem_patch_plan_create(MPI_COMM_WORLD, &domain, &mine, 1, NULL, &plan));

  const size_t count = (size_t)(mine.cells[0] + 2) * (size_t)(mine.cells[1] + 2);
  const double half = 0.5;
  double* u = NULL;
  check(twinmem_allocate(count, sizeof *u, NULL, (void**)&u));
  check(twinmem_fill(twinmem_device_ptr(u), count, sizeof half, &half, NULL));

  const twinmem_field field = {
      .data = twinmem_device_ptr(u), .element_bytes = sizeof *u, .scalar = TWINMEM_DOUBLE};
  const twinmem_reduction sum = {.reduce = TWINMEM_SUM, .first = field};
  double total = 0;
  check(twinmem_halo_exchange(plan, &field, 1, NULL));
  check(twinmem_halo_reduce(plan, &sum, 1, NULL, &total)); /* The sum leaves out the ghosts. */
  if (rank == 0) printf("sum = %g\n", total);

  check(twinmem_release(u, NULL));
  twinmem_halo_plan_destroy(&plan);
  MPI_Finalize();
  return total == half * 48 * 32 ? 0 : 1;
}
