# Programs that know nothing of twinmem, each built for twinmem-run and with twinmem::interpose.
cmake_minimum_required(VERSION 3.22)
project(unmodified C CXX)
find_package(twinmem REQUIRED COMPONENTS interpose)

# LIBCUDA is the double of the driver. The program names it before twinmem.
foreach(program cuda_alone cuda_linked)
  add_executable(${program} ../../interpose/launched.cpp)
  target_include_directories(${program} PRIVATE ../../cuda_double)
  target_link_libraries(${program} PRIVATE ${LIBCUDA} ${CMAKE_DL_LIBS})
endforeach()
target_link_libraries(cuda_linked PRIVATE twinmem::interpose)

# This program names MPI before twinmem.
if(MPI_PROGRAM)
  find_package(MPI REQUIRED COMPONENTS C)
  add_executable(mpi_alone ${MPI_PROGRAM})
  target_link_libraries(mpi_alone PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
  add_executable(mpi_linked ${MPI_PROGRAM})
  target_link_libraries(mpi_linked PRIVATE MPI::MPI_C twinmem::interpose ${CMAKE_DL_LIBS})
endif()
