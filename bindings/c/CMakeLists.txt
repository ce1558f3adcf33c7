# The C calls are part of the libraries that they serve.
add_binding(twinmem include memory.cpp moving.cpp owners.cpp runtime.cpp streams.cpp)
if(TWINMEM_ENABLE_MPI)
  add_binding(twinmem_mpi mpi_include exchanges.cpp messages.cpp plans.cpp)
endif()
