# interposer_tests(<name> <interposer> <twinmem> [SHARED <runtime>] [STATIC <runtime>] ...): one suite, under twinmem-run and linked with --wrap.
function(interposer_tests name interposer library)
  cmake_parse_arguments(PARSE_ARGV 3 suite "" "SHARED;STATIC" "LABELS;DEFINITIONS")
  test_objects(interposed_${name} interposed_test.cpp)
  target_include_directories(interposed_${name} SYSTEM PRIVATE ${twinmem_cuda_headers})
  target_compile_definitions(interposed_${name} PRIVATE ${suite_DEFINITIONS})
  test_program(interposed_${name}_run)
  target_link_libraries(interposed_${name}_run PRIVATE interposed_${name} ${library} ${suite_SHARED})
  add_dependencies(interposed_${name}_run ${interposer}_run)
  test_program(interposed_${name}_linked)
  target_link_libraries(interposed_${name}_linked PRIVATE interposed_${name} ${interposer}_wrap ${suite_STATIC})
  set(settings BACKEND cuda LABELS ${suite_LABELS} ENVIRONMENT TWINMEM_COPY_THREADS=2)
  twinmem_test(interpose.run.${name} ${settings} COMMAND ${interposer}_run $<TARGET_FILE:interposed_${name}_run>)
  twinmem_test(interpose.linked.${name} ${settings} COMMAND interposed_${name}_linked)
endfunction()

if(TARGET twinmem_interpose)
  set(twinmem_cuda_headers ${CUDAToolkit_INCLUDE_DIRS})
  interposer_tests(gpu twinmem twinmem SHARED CUDA::cudart STATIC CUDA::cudart_static LABELS gpu)
endif()

# The double and a twinmem on it are one shared library, so that twinmem's own calls stay inside it, as they stay inside
# its private runtime. The name is one that a CUDA runtime could have.
include(${PROJECT_SOURCE_DIR}/interpose/Interposer.cmake)
set(twinmem_cuda_headers ${CMAKE_CURRENT_SOURCE_DIR}/../cuda_double)
add_library(cudart_double SHARED)
twinmem_target(cudart_double)
target_link_libraries(cudart_double PRIVATE on_double_13000 twinmem_core twinmem_host_backends)
target_include_directories(cudart_double PUBLIC ${PROJECT_SOURCE_DIR}/core/include)
target_link_options(cudart_double PRIVATE LINKER:-Bsymbolic-functions)

add_library(double_handlers SHARED ${twinmem_handler_sources})
twinmem_target(double_handlers)
target_include_directories(double_handlers SYSTEM PRIVATE ${twinmem_cuda_headers})
target_link_libraries(double_handlers PUBLIC cudart_double PRIVATE twinmem_internals)
twinmem_cuda_interposer(double double_handlers ${CMAKE_CURRENT_BINARY_DIR})
twinmem_launcher(double_run ${CMAKE_CURRENT_BINARY_DIR} double_preload)
interposer_tests(double double cudart_double LABELS threads asan DEFINITIONS TEST_ON_DOUBLE)

add_executable(launched launched.cpp)
twinmem_target(launched)
target_include_directories(launched SYSTEM PRIVATE ${twinmem_cuda_headers})
target_link_libraries(launched PRIVATE cudart_double ${CMAKE_DL_LIBS})
if(NOT TWINMEM_SANITIZE)  # a sanitizer's runtime cannot be loaded into the shell
  add_executable(launched_with_asan launched.cpp)
  twinmem_target(launched_with_asan)
  target_include_directories(launched_with_asan SYSTEM PRIVATE ${twinmem_cuda_headers})
  target_link_libraries(launched_with_asan PRIVATE cudart_double ${CMAKE_DL_LIBS})
  # GCC links the sanitizer's runtime as a shared library, which checks that it was loaded first.
  target_link_options(launched_with_asan PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fsanitize=address>)
  twinmem_test(interpose.launcher.asan BACKEND cuda ENVIRONMENT TWINMEM_REPORT=on ASAN_OPTIONS=detect_leaks=0
    COMMAND double_run $<TARGET_FILE:launched_with_asan>)
  set_tests_properties(interpose.launcher.asan PROPERTIES PASS_REGULAR_EXPRESSION "report.*pressure")
  twinmem_test(interpose.launcher BACKEND cuda ENVIRONMENT ${twinmem_mpi_environment}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/launcher $<TARGET_FILE:double_run> $<TARGET_FILE:double_preload> $<TARGET_FILE:launched>
      $<$<BOOL:${TWINMEM_ENABLE_MPI}>:${MPIEXEC_EXECUTABLE}>)
endif()
