#include <cstdlib>

#include "mpi_calls/trial.hpp"

int main(int argc, char** argv) {
  int provided = 0;
  const bool is_single = std::getenv("TEST_THREAD_SINGLE") != nullptr;
  MPI_Init_thread(&argc, &argv, is_single ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
  testing::InitGoogleTest(&argc, argv);
  int status = 1;
  if (twinmem::test::backend_available()) {
    twinmem::start_report();
    status = RUN_ALL_TESTS();
  }
  MPI_Finalize();
  return status;
}
