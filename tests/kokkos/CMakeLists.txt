test_program(kokkos_tests KOKKOS check_test.cpp dual_view_test.cpp hook_test.cpp main.cpp spaces_test.cpp views_test.cpp)
target_link_libraries(kokkos_tests PRIVATE twinmem::kokkos)
set_target_properties(kokkos_tests PROPERTIES UNITY_BUILD ON)
# Kokkos reads a View's label through the record type of the View's own space, whatever space made it.
target_compile_options(kokkos_tests PRIVATE -fno-sanitize=vptr)

# One call such as modify<Space>() changes every DualView of a host-only program, so those have their own.
test_program(kokkos_by_space_tests KOKKOS dual_view_by_space_test.cpp main.cpp)
target_link_libraries(kokkos_by_space_tests PRIVATE twinmem::kokkos)
set_target_properties(kokkos_by_space_tests PROPERTIES UNITY_BUILD ON)
target_compile_options(kokkos_by_space_tests PRIVATE -fno-sanitize=vptr)

add_library(kokkos_test_tool MODULE tool.cpp)
twinmem_target(kokkos_test_tool)
add_dependencies(kokkos_tests kokkos_test_tool)
target_compile_definitions(kokkos_tests PRIVATE TEST_TOOL="$<TARGET_FILE:kokkos_test_tool>")

if(TWINMEM_ENABLE_MPI)
  test_program(kokkos_mpi_tests KOKKOS field_test.cpp)
  target_link_libraries(kokkos_mpi_tests PRIVATE twinmem::kokkos twinmem::mpi)
endif()

foreach(backend IN LISTS twinmem_kokkos_backends)
  set(settings BACKEND ${backend} LABELS kokkos $<$<STREQUAL:${backend},cuda>:gpu>
    ENVIRONMENT OMP_NUM_THREADS=2 OMP_PROC_BIND=false)
  twinmem_test(kokkos.${backend} ${settings} COMMAND kokkos_tests)
  twinmem_test(kokkos.by_space.${backend} ${settings} COMMAND kokkos_by_space_tests)
  if(TWINMEM_ENABLE_MPI)
    twinmem_mpi_test(kokkos.mpi.${backend} RANKS 2 ${settings} COMMAND $<TARGET_FILE:kokkos_mpi_tests>)
  endif()
endforeach()

# On the last of those backends.
twinmem_test(kokkos.checked ${settings} TWINMEM_CHECK=on COMMAND kokkos_tests --gtest_filter=DualView*:Spaces*:*Views.*-PooledViews.ATime*:*Explicit*)
if(TWINMEM_ENABLE_MPI)
  foreach(order mkt tmk tkm kmt ktm)
    twinmem_mpi_test(kokkos.finalize.${order} RANKS 2 ${settings}
      COMMAND $<TARGET_FILE:kokkos_mpi_tests> --gtest_filter=*AnyLayout ${order})
  endforeach()
endif()
