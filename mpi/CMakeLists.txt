file(GLOB sources CONFIGURE_DEPENDS src/*/*.cpp)
twinmem_library(twinmem_mpi mpi ${sources})
target_include_directories(twinmem_mpi PRIVATE src)
target_link_libraries(twinmem_mpi
  PUBLIC twinmem MPI::MPI_CXX
  PRIVATE $<BUILD_INTERFACE:twinmem_internals> fmt::fmt ${CMAKE_DL_LIBS})
target_compile_definitions(twinmem_mpi PRIVATE TWINMEM_LOADS_NCCL=$<BOOL:${TWINMEM_ENABLE_NCCL}>)
set_target_properties(twinmem_mpi PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
twinmem_link_before_mpi(twinmem_mpi)
