# These tests are of MPI's own calls on device buffers, under twinmem-run or linked with twinmem::interpose.
add_library(test_profiler SHARED profiler.cpp)
twinmem_target(test_profiler)
target_include_directories(test_profiler PRIVATE .. ${PROJECT_SOURCE_DIR}/interpose ${PROJECT_SOURCE_DIR}/core/include)
target_compile_options(test_profiler PRIVATE -O0 -fno-sanitize=all)
target_link_libraries(test_profiler PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
test_objects(mpi_calls main.cpp random_types.cpp trial.cpp ${sources})
target_link_libraries(mpi_calls PUBLIC test_profiler twinmem::mpi PRIVATE twinmem_internals)
set_target_properties(mpi_calls PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
test_objects(failing_heap ../hardening/heap.cpp)
target_link_libraries(failing_heap PRIVATE twinmem_internals)
foreach(program mpi_calls_tests mpi_calls_linked_tests)
  test_program(${program})
  target_link_libraries(${program} PRIVATE mpi_calls failing_heap)
  set_target_properties(${program} PROPERTIES ENABLE_EXPORTS ON)
  if(TWINMEM_ENABLE_CUDA)
    target_link_libraries(${program} PRIVATE gpu_kernels CUDA::cudart_static)
  endif()
endforeach()
target_link_libraries(mpi_calls_linked_tests PRIVATE twinmem::interpose)
add_dependencies(mpi_calls_tests twinmem_run)

set(run $<TARGET_FILE:twinmem_run>)
set(launched ${run} $<TARGET_FILE:mpi_calls_tests>)
set(linked $<TARGET_FILE:mpi_calls_linked_tests>)
if(TWINMEM_SANITIZE)  # a sanitizer's runtime cannot be loaded after the launcher's libraries
  set(launched ${linked})
endif()
set(ordinary --gtest_filter=-DeepDatatypes.*:Huge.*:TightBudget.*:GpuAwareMpi.*)
set(random PointToPoint.*:Collectives.*:Reductions.*:Packing.*:Files.*)

twinmem_mpi_test(mpi_calls.sim.1 BACKEND sim RANKS 1 COMMAND ${launched} ${ordinary})
twinmem_mpi_test(mpi_calls.sim.2 BACKEND sim RANKS 2 COMMAND ${launched} ${ordinary})
twinmem_mpi_test(mpi_calls.sim.3 BACKEND sim RANKS 3 ENVIRONMENT TEST_THREAD_SINGLE=1 COMMAND ${launched} --gtest_filter=${random}:Errors.AColl*:Staging.ALarge*)
twinmem_mpi_test(mpi_calls.sim.8 BACKEND sim RANKS 8 ENVIRONMENT TEST_SEEDS=0.3 COMMAND ${launched} --gtest_filter=${random})
twinmem_mpi_test(mpi_calls.sim.linked BACKEND sim RANKS 2 LABELS asan ENVIRONMENT TEST_SEEDS=0.3
  COMMAND ${linked} ${ordinary}:Staging.ManyOr*)
twinmem_mpi_test(mpi_calls.sim.threads BACKEND sim RANKS 1 LABELS repeat threads tsan COMMAND ${linked} --gtest_filter=Staging.Threads*)
twinmem_mpi_test(mpi_calls.sim.one_rank_without BACKEND sim RANKS 2 COMMAND ${launched} --gtest_filter=${random}
  : ${MPIEXEC_NUMPROC_FLAG} 1 $<TARGET_FILE:mpi_calls_tests> --gtest_filter=${random})
# Simulated device memory is host memory, so any MPI can stand in for a GPU-aware one.
twinmem_mpi_test(mpi_calls.sim.gpu_aware BACKEND sim RANKS 2 ENVIRONMENT TWINMEM_GPU_AWARE_MPI=on
  COMMAND ${launched} --gtest_filter=${random}:GpuAwareMpi.*)
twinmem_mpi_test(mpi_calls.sim.checked BACKEND sim RANKS 1 ENVIRONMENT TWINMEM_CHECK=on
  COMMAND ${launched} --gtest_filter=Staging.Counts*:Staging.AProfiler*)
twinmem_mpi_test(mpi_calls.sim.budget BACKEND sim RANKS 1 ENVIRONMENT TWINMEM_DEVICE_BUDGET=8M COMMAND ${launched} --gtest_filter=TightBudget.*)
twinmem_mpi_test(mpi_calls.sim.deep BACKEND sim RANKS 1 COMMAND ${launched} --gtest_filter=DeepDatatypes.*)
twinmem_mpi_test(mpi_calls.sim.huge BACKEND sim RANKS 3 LABELS huge repeat COMMAND ${launched} --gtest_filter=Huge.*)

twinmem_test(mpi_calls.table BACKEND cpu COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_C_COMPILER}
  -DLIBRARY=$<TARGET_FILE:twinmem_interpose>
  "-DFLAGS=-I.$<SEMICOLON>-I$<JOIN:$<TARGET_PROPERTY:MPI::MPI_CXX,INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>"
  -P ${CMAKE_CURRENT_SOURCE_DIR}/table_is_complete.cmake)

if(NOT TWINMEM_SANITIZE)
  set(trace ${CMAKE_CURRENT_BINARY_DIR}/trace.json)
  twinmem_test(mpi_calls.sim.traced BACKEND sim LABELS mpi ENVIRONMENT ${twinmem_mpi_environment} TWINMEM_TRACE=${trace}
    COMMAND sh -c "\"$@\" && grep -q '\"pack for MPI_Send_init' ${trace} && grep -q '\"unpack for MPI_Recv_init' ${trace}" sh
      ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 1 ${launched} --gtest_filter=Staging.AProfiler*)

  # A program with only host buffers starts no backend, so it runs although the setting names none.
  add_executable(host_only host_only.c)
  twinmem_target(host_only)
  target_link_libraries(host_only PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})
  twinmem_mpi_test(mpi_calls.host_only BACKEND none RANKS 2 COMMAND ${run} $<TARGET_FILE:host_only>)
  twinmem_mpi_test(mpi_calls.beside_a_dlsym_tool BACKEND none RANKS 2
    COMMAND env LD_PRELOAD=$<TARGET_FILE:wrapping_tool> ${run} $<TARGET_FILE:host_only>)
  set_tests_properties(mpi_calls.host_only mpi_calls.beside_a_dlsym_tool PROPERTIES
    PASS_REGULAR_EXPRESSION "sum 2, support 1" FAIL_REGULAR_EXPRESSION "twinmem(-run)?: ")

  # Debian installs MPICH beside Open MPI, with this suffix.
  find_program(TWINMEM_MPICH_COMPILER mpicc.mpich)
  if(TWINMEM_MPICH_COMPILER AND TWINMEM_BUILT_WITH_OPEN_MPI)
    add_custom_command(OUTPUT with_mpich DEPENDS host_only.c
      COMMAND ${TWINMEM_MPICH_COMPILER} ${CMAKE_CURRENT_SOURCE_DIR}/host_only.c -o with_mpich -ldl)
    add_custom_target(host_only_with_mpich ALL DEPENDS with_mpich)
    twinmem_test(mpi_calls.other_mpi BACKEND sim COMMAND ${run} ${CMAKE_CURRENT_BINARY_DIR}/with_mpich)
    set_tests_properties(mpi_calls.other_mpi PROPERTIES
      PASS_REGULAR_EXPRESSION "cannot take device memory: the program's MPI is [^ ]*libmpich.*sum 1, support 0")
  endif()

  if(twinmem_fortran_has_mpi)
    foreach(interface INCLUDE_MPIF_H USE_MPI USE_MPI_F08)
      string(TOLOWER ${interface} name)
      add_executable(mpi_calls_${name} fortran_test.F90)
      target_compile_definitions(mpi_calls_${name} PRIVATE ${interface})
      # mpif.h is not Fortran 2018, so this program does not get the project's flags.
      target_compile_options(mpi_calls_${name} PRIVATE -O0 $<$<BOOL:${TWINMEM_WERROR}>:-Werror>)
      target_link_options(mpi_calls_${name} PRIVATE LINKER:--no-as-needed)
      target_link_libraries(mpi_calls_${name} PRIVATE test_profiler twinmem::fortran)
      twinmem_mpi_test(mpi_calls.fortran.${name} BACKEND sim RANKS 3 COMMAND ${run} $<TARGET_FILE:mpi_calls_${name}>)
    endforeach()
  endif()
endif()

if(TWINMEM_ENABLE_CUDA)
  twinmem_mpi_test(mpi_calls.gpu.1 BACKEND cuda RANKS 1 LABELS gpu ENVIRONMENT TEST_THREAD_SINGLE=1 COMMAND ${launched} ${ordinary})
  twinmem_mpi_test(mpi_calls.gpu.2 BACKEND cuda RANKS 2 LABELS gpu ENVIRONMENT TEST_SEEDS=0.3 COMMAND ${linked} ${ordinary})
  twinmem_mpi_test(mpi_calls.gpu.huge BACKEND cuda RANKS 3 LABELS gpu huge COMMAND ${launched} --gtest_filter=Huge.*)
endif()
