find_package(GTest 1.12)
if(NOT GTest_FOUND)
  message(STATUS "twinmem: no tests, since they need GoogleTest")
  return()
endif()

add_custom_target(asan_tests)
add_custom_target(tsan_tests)

add_library(test_settings INTERFACE)
target_include_directories(test_settings INTERFACE . ${PROJECT_SOURCE_DIR}/core/include)
target_link_libraries(test_settings INTERFACE GTest::gtest)
# Tests spend their time in the library, and GoogleTest's macros are slow to optimise.
target_compile_options(test_settings INTERFACE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O1>)

function(test_objects name)
  add_library(${name} OBJECT ${ARGN})
  twinmem_target(${name})
  target_link_libraries(${name} PRIVATE test_settings)
endfunction()

function(test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 program KOKKOS "" "")
  add_executable(${name} ${program_UNPARSED_ARGUMENTS})
  twinmem_target(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_settings test_support)
endfunction()

test_objects(test_support support/support.cpp)
test_objects(test_main support/main.cpp)
file(GLOB conformance_sources CONFIGURE_DEPENDS conformance/*.cpp)
test_objects(conformance ${conformance_sources})
target_link_libraries(conformance PRIVATE twinmem_internals)

file(GLOB diagnostics_sources CONFIGURE_DEPENDS diagnostics/*_test.cpp)
test_objects(diagnostics ${diagnostics_sources})
target_link_libraries(diagnostics PRIVATE nlohmann_json::nlohmann_json)
# Reports take their lines from the stack and the debug information, and a tail call leaves no line on the stack.
target_compile_options(diagnostics PRIVATE -g1 -fno-optimize-sibling-calls)

# Most of a test file's compile time is GoogleTest's headers.
set_target_properties(conformance diagnostics PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

set(backends ${PROJECT_SOURCE_DIR}/backends)
test_program(unit_tests ${backends}/select.cpp
  unit/box_test.cpp unit/contention_test.cpp unit/heap_test.cpp unit/host_capacity_test.cpp unit/locks_test.cpp unit/adopter_test.cpp unit/pool_test.cpp unit/range_set_test.cpp
  unit/memory_history_test.cpp unit/range_tree_test.cpp unit/scheduler_test.cpp unit/settings_test.cpp unit/x86_operand_test.cpp)
target_include_directories(unit_tests PRIVATE ${backends})
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(unit_tests PRIVATE twinmem_core twinmem_host_backends twinmem_internals GTest::gtest_main)
twinmem_test(unit BACKEND cpu LABELS asan COMMAND unit_tests)

test_program(conformance_tests)
target_link_libraries(conformance_tests PRIVATE conformance diagnostics test_main twinmem)

# These tests use so many bytes or blocks that they would take most of the suite's time under a sanitizer.
string(JOIN : large Check.SaysOnceThatItHasRunOutOfMappings CheckSyncs.FindsAReadOfAnAdoptedArrayAfterItsRelease
  CheckSyncs.LetsTheHostReadConstantsAndOverwriteStaleValues GraphTemporaries.UseTheMemoryOfAWarmUpStep
  Report.KeepsLabelsAsTextAndItsSizeBounded Timeline.GoesToItsFileAsItGrowsAndIsAlwaysComplete)

# Under QEMU's user mode, check mode can neither tell a read from a write, nor hook the static C library.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(not_emulated Check*)
endif()

# conformance_suite(<name> <backend> <program> <label> ...) gives the labels to all but the large tests.
function(conformance_suite name backend program)
  twinmem_test(conformance.${name} BACKEND ${backend} LABELS threads ${ARGN} COMMAND ${program} --gtest_filter=-${large}:${not_emulated})
  twinmem_test(conformance.${name}.large BACKEND ${backend} COMMAND ${program} --gtest_filter=${large}-${not_emulated})
endfunction()
conformance_suite(cpu cpu conformance_tests asan tsan)
conformance_suite(sim sim conformance_tests asan tsan)
foreach(seed 1 2 3)
  twinmem_test(conformance.sim.seed${seed} BACKEND sim ENVIRONMENT TWINMEM_SIM_SEED=${seed}
    COMMAND conformance_tests --gtest_filter=Model.*:*Attach*:Reuse.*:Tracking.*:Eviction.*:Sim.*:*Temporar*:Borrowed*:Graphs.*)
endforeach()

twinmem_test(conformance.sim.unpooled BACKEND sim ENVIRONMENT TWINMEM_POOL=off
  COMMAND conformance_tests --gtest_filter=Model.*:*Attach*:*Tracking.*:*Sync.*:*Groups.*:Arena.*:Scopes.*)

set(on_system_memory ENVIRONMENT TEST_SYSTEM_MEMORY=1 COMMAND)
foreach(backend cpu sim)
  twinmem_test(system_memory.${backend} BACKEND ${backend} ${on_system_memory} conformance_tests
    --gtest_filter=*System*-${not_emulated})
endforeach()
# Correct programs, which check mode must pass in silence.
set(correct Model.*:*Attach*:*Tracking.*:*Sync.*:Eviction.*:Resize.*:Fill.*:Copy.*:Adopt.*:*Groups.*:Arena.*:*Pitched*:Threads.*:Events.*:Graphs.Run*:Graphs.Keep*:Graphs.Fork*:Graphs.May*:Graphs.Wait*:Graphs.Leave*:GraphTemporaries.*)
twinmem_test(conformance.sim.checked BACKEND sim ENVIRONMENT TWINMEM_CHECK=on TEST_PROGRAMS=1
  COMMAND conformance_tests --gtest_filter=${correct})

test_program(hardening_tests hardening/faults_test.cpp hardening/heap.cpp hardening/soak_test.cpp)
target_link_libraries(hardening_tests PRIVATE test_main twinmem twinmem_internals)
set_target_properties(hardening_tests PROPERTIES UNITY_BUILD ON)
if(TWINMEM_ENABLE_MPI)
  target_link_libraries(hardening_tests PRIVATE twinmem::mpi)
  target_compile_definitions(hardening_tests PRIVATE TEST_WITH_MPI)
endif()
twinmem_test(hardening BACKEND sim LABELS asan ENVIRONMENT ${twinmem_mpi_environment} COMMAND hardening_tests)

# The cuda backend's host code, on a double of the oldest runtime and of the newest.
foreach(version 12000 13000)
  set(program cuda_double_tests_${version})
  test_objects(on_double_${version} ${backends}/select.cpp ${twinmem_cuda_host_sources}
    cuda_double/driver.cpp cuda_double/graphs.cpp cuda_double/machine.cpp cuda_double/memory.cpp)
  target_include_directories(on_double_${version} PUBLIC cuda_double ${backends})
  target_compile_definitions(on_double_${version} PUBLIC TWINMEM_HAS_CUDA CUDART_VERSION=${version})
  target_link_libraries(on_double_${version} PUBLIC twinmem_internals)
  test_program(${program} cuda/forked_graph_test.cpp cuda/interop_test.cpp cuda/user_capture_test.cpp cuda_double/platform_test.cpp)
  target_link_libraries(${program} PRIVATE on_double_${version} conformance diagnostics test_main twinmem_core twinmem_host_backends)
  set_target_properties(on_double_${version} ${program} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endforeach()
conformance_suite(double12000 cuda cuda_double_tests_12000)
conformance_suite(double13000 cuda cuda_double_tests_13000 asan)
twinmem_test(system_memory.double BACKEND cuda ${on_system_memory} cuda_double_tests_13000 --gtest_filter=*System*)
twinmem_test(exit.double BACKEND cuda COMMAND cuda_double_tests_13000 --gtest_filter=Exit.* --gtest_repeat=50)

if(TWINMEM_ENABLE_CUDA)
  test_objects(gpu_kernels support/gpu_kernels.cu)
  test_program(cuda_interop_tests gpu/check_test.cpp cuda/forked_graph_test.cpp cuda/interop_test.cpp cuda/user_capture_test.cpp)
  target_link_libraries(cuda_interop_tests PRIVATE test_main twinmem twinmem_internals gpu_kernels CUDA::cudart_static)
  set_target_properties(cuda_interop_tests PROPERTIES UNITY_BUILD ON)
  twinmem_test(interop.gpu BACKEND cuda LABELS gpu COMMAND cuda_interop_tests)
  target_link_libraries(conformance_tests PRIVATE gpu_kernels CUDA::cudart_static)
  twinmem_test(conformance.gpu BACKEND cuda LABELS gpu COMMAND conformance_tests --gtest_filter=-*/Unified)
  foreach(share 1 2 3 4 5)
    twinmem_test(exit.gpu${share} BACKEND cuda LABELS gpu COMMAND conformance_tests --gtest_filter=Exit.* --gtest_repeat=10)
  endforeach()
  
  test_program(thrust_cuda_tests thrust/thrust_test.cu)
  target_link_libraries(thrust_cuda_tests PRIVATE test_main twinmem)
  twinmem_test(thrust.gpu BACKEND cuda LABELS gpu COMMAND thrust_cuda_tests)
  add_library(thrust_on_host INTERFACE)
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl_folders)
  target_include_directories(thrust_on_host SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${cccl_folders})
  target_compile_definitions(thrust_on_host INTERFACE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
  test_program(thrust_host_tests thrust/on_host.cpp)
  target_link_libraries(thrust_host_tests PRIVATE test_main twinmem thrust_on_host)
  foreach(backend cpu sim)
    twinmem_test(thrust.${backend} BACKEND ${backend} COMMAND thrust_host_tests)
  endforeach()

  if(TWINMEM_TEST_MANAGED)
    twinmem_test(conformance.gpu.managed BACKEND cuda LABELS managed ENVIRONMENT TEST_MANAGED_MEMORY=1
      COMMAND conformance_tests --gtest_filter=*/Unified)
  endif()
endif()

if(TARGET twinmem_interpose)
  add_subdirectory(interpose)
endif()
if(TWINMEM_ENABLE_MPI)
  add_subdirectory(mpi)
endif()
if(TWINMEM_ENABLE_MPI AND TARGET twinmem_interpose)
  add_subdirectory(mpi_calls)
endif()

if(TWINMEM_ENABLE_KOKKOS)
  add_subdirectory(kokkos)
endif()
add_subdirectory(c)
add_subdirectory(directives)
if(TWINMEM_ENABLE_FORTRAN)
  add_subdirectory(fortran)
endif()
if(TWINMEM_ENABLE_PYTHON)
  add_subdirectory(python)
endif()
if(TWINMEM_BUILD_INFO)
  add_subdirectory(info)
endif()
if(TWINMEM_ENABLE_MPI AND TWINMEM_ENABLE_PYTHON AND TARGET twinmem_interpose AND NOT TWINMEM_SANITIZE)
  add_subdirectory(page)
endif()
add_subdirectory(compat)

if(TWINMEM_ENABLE_KOKKOS AND "sim" IN_LIST twinmem_kokkos_backends)
  set(run_kokkos ON)
endif()
if(twinmem_fortran_has_mpi)
  set(fortran_compiler ${MPI_Fortran_COMPILER})
elseif(TWINMEM_ENABLE_FORTRAN)
  set(fortran_compiler ${CMAKE_Fortran_COMPILER})
endif()
if(TARGET libcuda_double)
  set(libcuda $<TARGET_FILE:libcuda_double>)
endif()
foreach(mode installed fetched)
  twinmem_test(package.${mode} BACKEND sim LABELS package ENVIRONMENT ${twinmem_mpi_environment}
    COMMAND ${CMAKE_COMMAND} -DMODE=${mode} -DSOURCE=${PROJECT_SOURCE_DIR} -DBINARY=${PROJECT_BINARY_DIR}
      -DNVCC=${CMAKE_CUDA_COMPILER} -DKOKKOS=${run_kokkos} -DFORTRAN=${fortran_compiler} -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER}
      -DINFO=${TWINMEM_BUILD_INFO} -DLIBCUDA=${libcuda} -DMPIEXEC=$<$<BOOL:${TWINMEM_ENABLE_MPI}>:${MPIEXEC_EXECUTABLE}> -P ${CMAKE_CURRENT_SOURCE_DIR}/package/consume.cmake)
endforeach()

add_test(NAME package.parent COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/parent
  -DCOMPILER=${CMAKE_CXX_COMPILER} -DNVCC=${CMAKE_CUDA_COMPILER} -P ${CMAKE_CURRENT_SOURCE_DIR}/package/parent.cmake)
set_tests_properties(package.parent PROPERTIES LABELS package)

if(NOT TWINMEM_SANITIZE)  # a sanitizer's runtime cannot be loaded late
  add_library(plug_in MODULE package/plug_in/step.c)
  add_executable(plug_in_host package/plug_in/host.c)
  twinmem_target(plug_in)
  twinmem_target(plug_in_host)
  target_link_libraries(plug_in PRIVATE twinmem)
  target_link_libraries(plug_in_host PRIVATE ${CMAKE_DL_LIBS})
  twinmem_test(package.plug_in BACKEND sim ENVIRONMENT TWINMEM_CHECK=on COMMAND plug_in_host $<TARGET_FILE:plug_in>)
endif()

if(TWINMEM_SHARED)
  foreach(library twinmem twinmem_cuda_handlers twinmem_mpi twinmem_kokkos twinmem_fortran)
    if(TARGET ${library})
      list(APPEND libraries $<TARGET_FILE:${library}>)
    endif()
  endforeach()
  add_test(NAME package.exports COMMAND ${CMAKE_COMMAND} "-DLIBRARIES=${libraries}" -DSOVERSION=${twinmem_soversion}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/package/exports.cmake)
  set_tests_properties(package.exports PROPERTIES LABELS package)
endif()
