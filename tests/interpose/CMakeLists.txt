add_library(cuda_driver_header INTERFACE)
target_include_directories(cuda_driver_header SYSTEM INTERFACE
  "$<IF:$<BOOL:${TWINMEM_ENABLE_CUDA}>,${CUDAToolkit_INCLUDE_DIRS},${CMAKE_CURRENT_SOURCE_DIR}/../cuda_double>")

# The double of the driver has the real one's SONAME, and so lies in a folder of its own.
set(double_folder ${CMAKE_CURRENT_BINARY_DIR}/libcuda)
add_library(libcuda_double SHARED libcuda/functions.cpp libcuda/lookup.cpp libcuda/machine.cpp)
twinmem_target(libcuda_double)
target_link_libraries(libcuda_double PRIVATE cuda_driver_header ${CMAKE_DL_LIBS})
target_link_options(libcuda_double PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(libcuda_double PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${double_folder} CXX_VISIBILITY_PRESET default)

test_objects(intercepted allocation_test.cpp copy_test.cpp driver_program.cpp lookup_test.cpp report_test.cpp
  with_twinmem_test.cpp)
# The report names an allocation by the lines of its call stack.
target_compile_options(intercepted PRIVATE -g1)
target_include_directories(intercepted PRIVATE ${PROJECT_SOURCE_DIR}/interpose)
target_link_libraries(intercepted PRIVATE cuda_driver_header)
set_target_properties(intercepted PROPERTIES UNITY_BUILD ON)
foreach(program intercepted_tests intercepted_linked_tests)
  test_program(${program})
  target_link_libraries(${program} PRIVATE intercepted twinmem ${CMAKE_DL_LIBS})
  add_dependencies(${program} libcuda_double twinmem_run)
endforeach()
target_link_libraries(intercepted_linked_tests PRIVATE twinmem::interpose)

set(run $<TARGET_FILE:twinmem_run>)
set(on_double BACKEND cpu ENVIRONMENT TWINMEM_COPY_THREADS=3 LD_LIBRARY_PATH=${double_folder})
twinmem_test(interpose.double.linked LABELS threads asan tsan ${on_double} COMMAND intercepted_linked_tests)
if(TWINMEM_SANITIZE)  # a sanitizer's runtime cannot be loaded after the launcher's library, or into the shell
  return()
endif()
twinmem_test(interpose.double.run ${on_double} COMMAND ${run} $<TARGET_FILE:intercepted_tests>)
twinmem_test(interpose.double.alone ${on_double} TEST_ALONE=1 COMMAND intercepted_tests)

if(TWINMEM_ENABLE_CUDA)
  set(on_gpu BACKEND cuda LABELS gpu ENVIRONMENT TWINMEM_COPY_THREADS=3)
  twinmem_test(interpose.gpu.run ${on_gpu} COMMAND ${run} $<TARGET_FILE:intercepted_tests>)
  twinmem_test(interpose.gpu.alone ${on_gpu} TEST_ALONE=1 COMMAND intercepted_tests)

  test_objects(intercepted_runtime runtime_test.cu)
  foreach(kind static shared linked)
    add_executable(intercepted_${kind}_runtime)
    twinmem_target(intercepted_${kind}_runtime)
    target_link_libraries(intercepted_${kind}_runtime PRIVATE intercepted_runtime GTest::gtest ${CMAKE_DL_LIBS})
    set_target_properties(intercepted_${kind}_runtime PROPERTIES CUDA_RUNTIME_LIBRARY None)
  endforeach()
  target_link_libraries(intercepted_static_runtime PRIVATE CUDA::cudart_static)
  target_link_libraries(intercepted_shared_runtime PRIVATE CUDA::cudart)
  target_link_libraries(intercepted_linked_runtime PRIVATE CUDA::cudart_static twinmem::interpose)
  twinmem_test(interpose.gpu.static_runtime ${on_gpu} COMMAND ${run} $<TARGET_FILE:intercepted_static_runtime>)
  twinmem_test(interpose.gpu.shared_runtime ${on_gpu} COMMAND ${run} $<TARGET_FILE:intercepted_shared_runtime>)
  twinmem_test(interpose.gpu.linked_runtime ${on_gpu} COMMAND intercepted_linked_runtime)
endif()

test_objects(launched_objects launched.cpp)
target_link_libraries(launched_objects PRIVATE cuda_driver_header)
target_compile_options(launched_objects PRIVATE -g1)
foreach(program launched launched_with_asan)
  add_executable(${program} $<TARGET_OBJECTS:launched_objects>)
  target_link_libraries(${program} PRIVATE libcuda_double ${CMAKE_DL_LIBS})
endforeach()
# GCC links the sanitizer's runtime as a shared library, which checks that it was loaded first.
target_link_options(launched_with_asan PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fsanitize=address>)
foreach(tool lookups_of_a_tool wrapping_tool)
  add_library(${tool} MODULE ${tool}.c)
  twinmem_target(${tool})
  target_link_libraries(${tool} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
twinmem_test(interpose.launcher BACKEND cpu ENVIRONMENT ${twinmem_mpi_environment}
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/launcher ${run} $<TARGET_FILE:twinmem_interpose> $<TARGET_FILE:launched>
    $<TARGET_FILE:launched_with_asan> $<TARGET_FILE:lookups_of_a_tool> $<TARGET_FILE:wrapping_tool>
    $<$<BOOL:${TWINMEM_ENABLE_MPI}>:${MPIEXEC_EXECUTABLE}>)
