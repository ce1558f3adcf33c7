#include <string.h>

#include <twinmem/twinmem_mpi.h>

#include "expect.h"

#define OK(call) EXPECT((call) == TWINMEM_SUCCESS || puts(twinmem_error_message()) == EOF)

static int rank, left, right;

static void messages(MPI_Comm ring, twinmem_stream stream) {
  int* values = NULL;
  int done = 0;
  twinmem_request in = NULL;
  twinmem_request out = NULL;
  MPI_Status status;
  OK(twinmem_allocate(2, sizeof *values, NULL, (void**)&values));
  values[0] = rank;
  OK(twinmem_to_device(values, sizeof *values, stream));
  OK(twinmem_irecv(twinmem_device_ptr(values + 1), 1, MPI_INT, left, 5, ring, stream, &in));
  OK(twinmem_isend(twinmem_device_ptr(values), 1, MPI_INT, right, 5, ring, stream, &out));
  while (!done) OK(twinmem_request_test(&in, &done, &status));
  OK(twinmem_request_wait(&out, MPI_STATUS_IGNORE));
  OK(twinmem_request_wait(&out, MPI_STATUS_IGNORE));
  OK(twinmem_to_host(values, 2 * sizeof *values, NULL));
  EXPECT(in == NULL && status.MPI_TAG == 5 && values[1] == left);
  OK(twinmem_release(values, NULL));
}

static void halos(twinmem_halo_plan plan, twinmem_stream stream) {
  double* u = NULL;
  int pairs[7][2] = {{0}};
  twinmem_exchange exchange = NULL;
  twinmem_box interior;
  twinmem_box shell[6];
  size_t boxes = 0;
  OK(twinmem_allocate(6, sizeof *u, NULL, (void**)&u));
  for (int i = 0; i < 6; ++i) u[i] = rank;
  pairs[2][1] = rank + 10;
  OK(twinmem_to_device(u, 6 * sizeof *u, NULL));
  const twinmem_field fields[2] = {
      {.data = twinmem_device_ptr(u), .element_bytes = sizeof *u, .scalar = TWINMEM_DOUBLE},
      {pairs, sizeof(int), TWINMEM_INT32, TWINMEM_FACE_X, 2, TWINMEM_COMPONENTS_FIRST, 0, {2, 0, 0, 1}}};
  const twinmem_exchange_options forward = {1, stream, TWINMEM_FORWARD};
  const twinmem_exchange_options reverse = {.operation = TWINMEM_REVERSE_SUM};
  OK(twinmem_halo_begin(plan, fields, 2, &forward, &exchange));
  OK(twinmem_halo_progress(exchange, NULL));
  OK(twinmem_halo_end(&exchange));
  OK(twinmem_halo_exchange(plan, fields, 1, &reverse));
  OK(twinmem_to_host(u, 6 * sizeof *u, NULL));
  EXPECT(exchange == NULL && u[0] == left && u[5] == right && u[1] == 2 * rank && pairs[6][1] == right + 10);

  const twinmem_field sizeless = {.data = u};
  EXPECT(twinmem_halo_exchange(plan, &sizeless, 1, NULL) == TWINMEM_ERROR &&
         strstr(twinmem_error_message(), "element_bytes"));
  OK(twinmem_halo_plan_interior(plan, 1, &interior));
  OK(twinmem_halo_plan_shell(plan, 1, shell, &boxes));
  EXPECT(interior.first[0] == 2 && interior.count[0] == 2 && boxes == 2 && shell[0].count[0] == 1);
  OK(twinmem_halo_plan_self_test(plan));
  twinmem_halo_plan_destroy(&plan);
  EXPECT(twinmem_halo_plan_self_test(plan) == TWINMEM_ERROR);
  OK(twinmem_release(u, NULL));
}

int main(int argc, char** argv) {
  const twinmem_grid grid = {.cells = {4, 1, 1}, .ghost = {1, 0, 0}, .faces_only = 1};
  const int periodic = 1;
  int ranks = 0;
  MPI_Comm ring = MPI_COMM_NULL;
  twinmem_stream stream = NULL;
  twinmem_halo_plan plan = NULL;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &periodic, 0, &ring);
  MPI_Comm_rank(ring, &rank);
  MPI_Cart_shift(ring, 0, 1, &left, &right);
  OK(twinmem_select_device(ring, NULL));
  OK(twinmem_stream_create(&stream));

  messages(ring, stream);
  OK(twinmem_halo_plan_create(ring, &grid, NULL, &plan));
  halos(plan, stream);
  const twinmem_plan_options staged = {TWINMEM_TRANSPORT_STAGED, 60};
  const int neighbours[2] = {left, right};
  OK(twinmem_halo_plan_create_with_neighbours(MPI_COMM_WORLD, &grid, neighbours, 1, &staged, &plan));
  halos(plan, stream);

  OK(twinmem_stream_destroy(stream));
  return MPI_Finalize();
}
