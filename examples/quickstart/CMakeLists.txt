# This is a complete project to copy. It uses an installed twinmem, or fetches twinmem if you give -DTWINMEM_GIT_URL=...
cmake_minimum_required(VERSION 3.22)
project(quickstart CXX)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
endif()

if(TWINMEM_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(twinmem GIT_REPOSITORY ${TWINMEM_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(twinmem)
else()
  find_package(twinmem REQUIRED)
endif()

# This program needs a GPU. The others also run without one.
if(CMAKE_CUDA_COMPILER)
  add_executable(first first.cu)
  target_link_libraries(first PRIVATE twinmem::twinmem)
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
