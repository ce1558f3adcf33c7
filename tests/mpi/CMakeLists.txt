test_objects(mpi_world world.cpp)
target_link_libraries(mpi_world PRIVATE twinmem::mpi)

test_program(mpi_tests
  bad_input_test.cpp halo_test.cpp index_plan_test.cpp messages_test.cpp random_grid_test.cpp report_test.cpp waits_test.cpp)
target_link_libraries(mpi_tests PRIVATE mpi_world twinmem::mpi)
# It exports its MPI_Isend, so that the library calls that one.
set_target_properties(mpi_tests PROPERTIES ENABLE_EXPORTS ON UNITY_BUILD ON)

function(mpi_test name backend ranks filter)
  cmake_parse_arguments(PARSE_ARGV 4 test "" "" "LABELS;ENVIRONMENT")
  twinmem_mpi_test(mpi.${name} BACKEND ${backend} RANKS ${ranks} LABELS ${test_LABELS} ENVIRONMENT ${test_ENVIRONMENT}
    COMMAND $<TARGET_FILE:mpi_tests> --gtest_filter=${filter})
endfunction()

set(ordinary "-Huge.*:Shutdown.*:Traced.*")
# Simulated device memory is host memory, so any MPI can stand in for a GPU-aware one.
set(vouched TWINMEM_GPU_AWARE_MPI=on)
foreach(ranks 1 2 3 8)
  mpi_test(cpu.${ranks} cpu ${ranks} ${ordinary} ENVIRONMENT TEST_PROGRAMS=10)
  mpi_test(sim.${ranks} sim ${ranks} ${ordinary} ENVIRONMENT ${vouched} TWINMEM_SIM_SEED=${ranks} TEST_PROGRAMS=15)
endforeach()
mpi_test(sim.checked sim 2 "RandomGrids.*:Messages.*:IndexPlan.*:Halo.Counts*" ENVIRONMENT ${vouched} TWINMEM_CHECK=on TEST_PROGRAMS=3)
mpi_test(sim.traced sim 2 Traced.* ENVIRONMENT TWINMEM_TRACE=${CMAKE_CURRENT_BINARY_DIR}/trace.json)
mpi_test(sim.unaware sim 2 ${ordinary} ENVIRONMENT TEST_PROGRAMS=2)
mpi_test(sim.devices sim 3 "SelectDevice.*:Messages.*:Halo.Stalled*:IndexPlan.*" ENVIRONMENT TWINMEM_SIM_DEVICES=2)
foreach(backend cpu sim)
  mpi_test(${backend}.27 ${backend} 27 "RandomGrids.*:IndexPlan.From*:IndexPlan.Gives*" ENVIRONMENT ${vouched} TEST_PROGRAMS=3)
endforeach()
foreach(order MpiFirst TwinmemFirst)
  mpi_test(sim.${order} sim 2 Shutdown.${order})
endforeach()
mpi_test(sim.huge sim 1 Huge.* LABELS huge)

test_program(mpi_hardening_tests ../hardening/heap.cpp ../hardening/ranks_test.cpp)
target_link_libraries(mpi_hardening_tests PRIVATE mpi_world twinmem::mpi twinmem_internals)
set_target_properties(mpi_hardening_tests PROPERTIES ENABLE_EXPORTS ON UNITY_BUILD ON)
foreach(ranks 2 3)
  twinmem_mpi_test(mpi.hardening.${ranks} BACKEND sim RANKS ${ranks} ENVIRONMENT ${vouched} COMMAND $<TARGET_FILE:mpi_hardening_tests>)
endforeach()

if(TWINMEM_ENABLE_CUDA)
  target_link_libraries(mpi_tests PRIVATE gpu_kernels CUDA::cudart_static)
  foreach(ranks 1 2 3 8)
    mpi_test(gpu.${ranks} cuda ${ranks} ${ordinary} LABELS gpu ENVIRONMENT TEST_PROGRAMS=6)
  endforeach()
  mpi_test(gpu.huge cuda 1 Huge.* LABELS gpu huge)
  mpi_test(gpu.shutdown cuda 2 Shutdown.MpiFirst LABELS gpu)
endif()
