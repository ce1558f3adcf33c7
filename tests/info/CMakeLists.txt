test_program(info_tests suggestions_test.cpp ${PROJECT_SOURCE_DIR}/twinmem-info/suggestions.cpp)
target_include_directories(info_tests PRIVATE ${PROJECT_SOURCE_DIR}/twinmem-info)
set_target_properties(info_tests PROPERTIES UNITY_BUILD ON)
target_link_libraries(info_tests PRIVATE twinmem fmt::fmt nlohmann_json::nlohmann_json GTest::gtest_main)
twinmem_test(info.suggestions BACKEND cpu COMMAND info_tests)

set(check ${CMAKE_COMMAND} -DINFO=$<TARGET_FILE:twinmem_info> -DINTERPOSE=$<TARGET_EXISTS:twinmem_interpose>
  -DMPIEXEC=$<$<BOOL:${TWINMEM_ENABLE_MPI}>:${MPIEXEC_EXECUTABLE}> -P ${CMAKE_CURRENT_SOURCE_DIR}/program.cmake)
twinmem_test(info.program BACKEND sim ENVIRONMENT ${twinmem_mpi_environment} COMMAND ${check})
if(NOT TWINMEM_ENABLE_MPI)
  return()
endif()

foreach(backend IN LISTS backends_to_test)
  twinmem_mpi_test(info.measures.${backend} BACKEND ${backend} RANKS 2 LABELS $<$<STREQUAL:${backend},cuda>:gpu>
    COMMAND $<TARGET_FILE:twinmem_info> --measure)
endforeach()
