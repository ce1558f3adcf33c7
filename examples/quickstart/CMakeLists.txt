# A project of its own, as a user would write it. With -DTWINMEM_GIT_URL=... it fetches twinmem.
cmake_minimum_required(VERSION 3.22)
project(quickstart CXX)

if(TWINMEM_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(twinmem GIT_REPOSITORY ${TWINMEM_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(twinmem)
else()
  find_package(twinmem REQUIRED)
endif()

add_executable(mirror mirror.cpp)
target_link_libraries(mirror PRIVATE twinmem::twinmem)

if(TARGET twinmem::mpi)
  add_executable(halo halo.cpp)
  target_link_libraries(halo PRIVATE twinmem::mpi)
endif()

if(TARGET twinmem::kokkos)
  add_executable(views views.cpp)
  target_link_libraries(views PRIVATE twinmem::kokkos)
endif()
