# The double follows GCC's runtime, and shares the program's registry.
if(NOT CMAKE_C_COMPILER_ID STREQUAL "GNU" OR NOT TWINMEM_SHARED)
  return()
endif()
add_library(openacc_double SHARED openacc_double.cpp)
twinmem_target(openacc_double)
set_target_properties(openacc_double PROPERTIES CXX_VISIBILITY_PRESET default)
target_link_libraries(openacc_double PRIVATE twinmem)

test_program(presence_tests presence_test.cpp)
target_link_libraries(presence_tests PRIVATE test_main twinmem openacc_double)
twinmem_test(directives.presence BACKEND sim LABELS threads asan tsan ENVIRONMENT TWINMEM_SIM_DEVICES=2 TWINMEM_DEVICE_BUDGET=64MiB
  COMMAND presence_tests)

function(regions_program name flag)
  add_executable(${name} regions_test.c)
  twinmem_target(${name})
  twinmem_directives(${name} ${flag} ${ARGN})
  target_include_directories(${name} PRIVATE ..)
  target_compile_options(${name} PRIVATE -g1)
  target_link_libraries(${name} PRIVATE twinmem)
endfunction()

function(checked_regions name backend program)
  set(settings BACKEND ${backend} ${ARGN} ENVIRONMENT OMP_TARGET_OFFLOAD=mandatory)
  twinmem_test(directives.${name}.checked ${settings} TWINMEM_CHECK=on COMMAND ${program} correct)
  twinmem_test(directives.${name}.stale ${settings} TWINMEM_CHECK=yes COMMAND ${program})
  set_tests_properties(directives.${name}.stale PROPERTIES
    PASS_REGULAR_EXPRESSION "regions_test.c:33 reads byte 40 of [^\n]*twinmem_to_host, or update the host with a directive")
endfunction()

regions_program(openacc_regions_on_double -fopenacc openacc_double)
twinmem_test(directives.openacc.sim BACKEND sim COMMAND openacc_regions_on_double)
checked_regions(openacc.sim sim openacc_regions_on_double)
if(TWINMEM_SANITIZE)  # the real runtimes keep memory and threads of their own
  return()
endif()

foreach(runtime openacc openmp)
  regions_program(${runtime}_regions -f${runtime})
  set(on_host ENVIRONMENT ACC_DEVICE_TYPE=host OMP_TARGET_OFFLOAD=disabled COMMAND ${runtime}_regions)
  twinmem_test(directives.${runtime}.cpu BACKEND cpu ${on_host})
  twinmem_test(directives.${runtime}.refused BACKEND sim ${on_host})
  set_tests_properties(directives.${runtime}.refused PROPERTIES PASS_REGULAR_EXPRESSION "regions run on the host")
  if(TWINMEM_ENABLE_CUDA AND TWINMEM_OFFLOAD_FLAGS)
    twinmem_test(directives.${runtime}.gpu BACKEND cuda LABELS gpu COMMAND ${runtime}_regions)
    checked_regions(${runtime}.gpu cuda ${runtime}_regions LABELS gpu)
  endif()
endforeach()

# Clang can make the host a device with a table of its own.
find_program(TWINMEM_CLANG clang-19)
find_program(TWINMEM_OFFLOAD_PACKAGER clang-offload-packager PATHS /usr/lib/llvm-19/bin NO_DEFAULT_PATH)
find_library(TWINMEM_OMPTARGET omptarget PATHS /usr/lib/llvm-19/lib)
if(TWINMEM_CLANG AND TWINMEM_OFFLOAD_PACKAGER AND TWINMEM_OMPTARGET AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(program ${CMAKE_CURRENT_BINARY_DIR}/openmp_regions_by_clang)
  cmake_path(GET TWINMEM_OMPTARGET PARENT_PATH llvm)
  add_custom_command(OUTPUT ${program} DEPENDS regions_test.c twinmem
    COMMAND ${TWINMEM_CLANG} -g1 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu ${CMAKE_CURRENT_SOURCE_DIR}/regions_test.c
      -I${PROJECT_SOURCE_DIR}/tests -I${PROJECT_SOURCE_DIR}/core/include -I${PROJECT_SOURCE_DIR}/bindings/c/include
      $<TARGET_FILE:twinmem> -Wl,-rpath,$<TARGET_FILE_DIR:twinmem>:${llvm} -o ${program})
  add_custom_target(clang_regions ALL DEPENDS ${program})
  twinmem_test(directives.openmp.sim BACKEND sim ENVIRONMENT OMP_TARGET_OFFLOAD=mandatory COMMAND ${program})
  checked_regions(openmp.sim sim ${program})
endif()
