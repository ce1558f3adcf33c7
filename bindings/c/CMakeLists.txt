# The C calls are part of the libraries that they serve.
twinmem_binding(twinmem include memory.cpp owners.cpp runtime.cpp streams.cpp transfers.cpp)
if(TWINMEM_ENABLE_MPI)
  twinmem_binding(twinmem_mpi mpi_include exchanges.cpp messages.cpp mpi_arguments.cpp plans.cpp
    redistributions.cpp reductions.cpp)
endif()
