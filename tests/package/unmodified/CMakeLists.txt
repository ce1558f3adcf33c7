# A CUDA program that knows nothing of twinmem, built for each of the two ways to intercept its calls.
cmake_minimum_required(VERSION 3.22)
project(unmodified C)
find_package(CUDAToolkit REQUIRED)
find_package(twinmem REQUIRED COMPONENTS interpose)

add_executable(shared_runtime main.c)
target_link_libraries(shared_runtime PRIVATE CUDA::cudart)
add_executable(static_runtime main.c)
target_link_libraries(static_runtime PRIVATE twinmem::interpose CUDA::cudart_static)

# This program links no CUDA runtime, and names MPI before twinmem.
if(MPI_PROGRAM)
  find_package(MPI REQUIRED COMPONENTS C)
  add_executable(mpi_alone ${MPI_PROGRAM})
  target_link_libraries(mpi_alone PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
  add_executable(mpi_linked ${MPI_PROGRAM})
  target_link_libraries(mpi_linked PRIVATE MPI::MPI_C twinmem::interpose ${CMAKE_DL_LIBS})
endif()
