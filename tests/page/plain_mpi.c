/* This program does not know of twinmem. Its last rank is late for each message of a ring. With the
 * argument "sum" it is late for each sum, with "gather" for each gather, and with "any" for a receive
 * from any source. With "abort" it aborts. */
#define _POSIX_C_SOURCE 200809L
#include <mpi.h>
#include <string.h>
#include <time.h>

int main(int argc, char** argv) {
  const struct timespec nap = {0, 40000000};
  double sent[128] = {0};
  double received[128];
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (argc > 1 && strcmp(argv[1], "abort") == 0 && rank == ranks - 1) MPI_Abort(MPI_COMM_WORLD, 3);
  for (int step = 0; step < 10; ++step) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (rank == ranks - 1) nanosleep(&nap, NULL);
    if (argc > 1 && strcmp(argv[1], "gather") == 0) {
      MPI_Gather(sent, 1, MPI_DOUBLE, received, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
      continue;
    }
    if (argc > 1 && strcmp(argv[1], "any") == 0) {
      MPI_Sendrecv(sent, 128, MPI_DOUBLE, (rank + 1) % ranks, 0, received, 128, MPI_DOUBLE, MPI_ANY_SOURCE, 0,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      continue;
    }
    if (argc > 1) {
      MPI_Allreduce(sent, received, 128, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
      continue;
    }
    MPI_Irecv(received, 128, MPI_DOUBLE, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(sent, 128, MPI_DOUBLE, (rank + 1) % ranks, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
  }
  return MPI_Finalize();
}
