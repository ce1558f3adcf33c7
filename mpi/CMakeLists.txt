twinmem_library(twinmem_mpi mpi
  src/comm/calls.cpp
  src/comm/collective.cpp
  src/comm/communicator.cpp
  src/comm/datatypes.cpp
  src/comm/deferred_close.cpp
  src/comm/discovery.cpp
  src/comm/failure.cpp
  src/comm/farewells.cpp
  src/comm/gpu_support.cpp
  src/comm/mailbox.cpp
  src/comm/requests.cpp
  src/comm/terms.cpp
  src/exchanger.cpp
  src/field_layout.cpp
  src/flight.cpp
  src/global_ids.cpp
  src/grid_pattern.cpp
  src/halo_plan.cpp
  src/index_pattern.cpp
  src/index_plan.cpp
  src/ipc.cpp
  src/links.cpp
  src/messages.cpp
  src/plan.cpp
  src/program.cpp
  src/report.cpp
  src/topology.cpp)
target_include_directories(twinmem_mpi PRIVATE src)
target_link_libraries(twinmem_mpi
  PUBLIC twinmem MPI::MPI_CXX
  PRIVATE $<BUILD_INTERFACE:twinmem_internals> fmt::fmt ${CMAKE_DL_LIBS})
set_target_properties(twinmem_mpi PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
