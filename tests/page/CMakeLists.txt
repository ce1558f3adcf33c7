# These tests read the pages of TWINMEM_PROFILE in a browser.
find_program(TWINMEM_CHROMIUM NAMES chromium chromium-browser google-chrome)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import pytest" RESULT_VARIABLE missing ERROR_QUIET)
if(missing OR NOT TWINMEM_CHROMIUM)
  message(STATUS "twinmem: no tests of the profile's page, since they need Chromium and pytest")
  return()
endif()

add_executable(page_scenarios scenarios.cpp)
twinmem_target(page_scenarios)
# Without optimisation, each call keeps its own line.
target_compile_options(page_scenarios PRIVATE -g -O0)
target_link_libraries(page_scenarios PRIVATE twinmem::mpi)

add_executable(page_plain_mpi plain_mpi.c)
twinmem_target(page_plain_mpi)
target_link_libraries(page_plain_mpi PRIVATE MPI::MPI_CXX)
add_dependencies(page_plain_mpi twinmem_run)

foreach(backend IN LISTS backends_to_test)
  if(backend STREQUAL cpu)
    continue()
  endif()
  twinmem_test(page.${backend} BACKEND ${backend} LABELS mpi $<$<STREQUAL:${backend},cuda>:gpu>
    ENVIRONMENT ${twinmem_mpi_environment} PYTHONDONTWRITEBYTECODE=1 TEST_CHROMIUM=${TWINMEM_CHROMIUM}
      TEST_CHART_JS=${twinmem_chart_js} TEST_MPIEXEC=${MPIEXEC_EXECUTABLE} TEST_TWINMEM_RUN=$<TARGET_FILE:twinmem_run>
      TEST_SCENARIOS=$<TARGET_FILE:page_scenarios> TEST_PLAIN_MPI=$<TARGET_FILE:page_plain_mpi>
    COMMAND ${Python_EXECUTABLE} -m pytest --quiet --exitfirst ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(page.${backend} PROPERTIES PROCESSORS 4)
endforeach()
