/* This program has only host buffers. It prints a sum, and MPI's answer about GPU support if there is one. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const int one = 1;
  int sum = 0;
  int (*query)(void) = NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Init(&argc, &argv);
  MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  *(void**)&query = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
  printf("sum %d, support %d\n", sum, query != NULL ? query() : -1);
  return MPI_Finalize();
}
