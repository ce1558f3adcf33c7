# A project that adds twinmem as a subdirectory. It has old policies, its own targets for twinmem's dependencies,
# and fast math by every route. It is only configured.
cmake_minimum_required(VERSION 3.5)
project(parent CXX)

function(own_library name alias type)
  add_library(${name} ${type} ${ARGN})
  add_library(${alias} ALIAS ${name})
endfunction()
file(WRITE ${CMAKE_BINARY_DIR}/empty.cpp "")
own_library(own_fmt fmt::fmt ${FMT_TYPE} ${CMAKE_BINARY_DIR}/empty.cpp)
own_library(own_json nlohmann_json::nlohmann_json INTERFACE)
own_library(own_mpi MPI::MPI_CXX INTERFACE)
own_library(own_kokkos Kokkos::kokkos INTERFACE)

string(APPEND CMAKE_CXX_FLAGS " -ffast-math")
string(APPEND CMAKE_CXX_FLAGS_RELEASE " -Ofast")
string(APPEND CMAKE_CUDA_FLAGS " --use_fast_math -Xcompiler=-ffast-math")
string(APPEND CMAKE_SHARED_LINKER_FLAGS " -funsafe-math-optimizations")
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-ffinite-math-only> $<$<COMPILE_LANGUAGE:CUDA>:--ftz=true>)
add_library(tuning INTERFACE IMPORTED)
set_target_properties(tuning PROPERTIES
  INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:-fno-signed-zeros>;$<$<COMPILE_LANGUAGE:CUDA>:-use_fast_math>"
  INTERFACE_LINK_LIBRARIES -Ofast)
link_libraries(tuning)
target_compile_options(own_mpi INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-ffast-math>)

add_subdirectory(${SOURCE} twinmem)

add_library(solver SHARED ${CMAKE_BINARY_DIR}/empty.cpp)
target_link_libraries(solver PUBLIC twinmem::mpi twinmem::kokkos)
install(TARGETS solver EXPORT solver DESTINATION lib)
install(EXPORT solver DESTINATION lib)
