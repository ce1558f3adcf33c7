# The examples add this folder, once they have made their targets.
find_package(Python 3.9 QUIET COMPONENTS Interpreter)
if(NOT Python_FOUND OR NOT TWINMEM_SHARED OR TWINMEM_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

# twinmem skips binaries whose names start with libtwinmem when it looks for the program's line.
add_library(twinmem_delete_sync MODULE delete_sync.cpp)
twinmem_target(twinmem_delete_sync)
target_link_libraries(twinmem_delete_sync PRIVATE twinmem twinmem_internals)

set(examples ${PROJECT_SOURCE_DIR}/examples)

# mutation_test(<name> <sources> <ranks, or 0 for a program with no MPI> <command ...>)
function(mutation_test name sources ranks)
  if(ranks)
    set(launcher ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} ${MPIEXEC_PREFLAGS})
  endif()
  twinmem_test(mutation.${name} BACKEND sim LABELS mutation
    ENVIRONMENT ${twinmem_mpi_environment} PYTHONPATH=${PROJECT_BINARY_DIR}/bindings/python PYTHONDONTWRITEBYTECODE=1
      OMP_NUM_THREADS=1 OMP_PROC_BIND=false
    COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/delete_each_sync.py $<TARGET_FILE:twinmem_delete_sync>
      ${examples}/${sources} ${launcher} -- ${ARGN})
endfunction()

function(mutate_target target sources ranks)
  if(TARGET ${target})
    mutation_test(${target} ${sources} ${ranks} $<TARGET_FILE:${target}> ${ARGN})
  endif()
endfunction()

function(mutate_quickstart file ranks library)
  string(MAKE_C_IDENTIFIER quickstart_${file} target)
  add_executable(${target} ${examples}/quickstart/${file})
  twinmem_target(${target} ${ARGN})
  target_compile_options(${target} PRIVATE -O0 -g1)
  target_link_libraries(${target} PRIVATE ${library})
  mutate_target(${target} quickstart/${file} ${ranks})
endfunction()

# The examples spectral and taylor_green have no sync, since their fields are on the device alone.
mutate_target(heat3d heat3d/*pp 2 --size 16 --steps 20)
mutate_target(mesh mesh/* 2 --side 5)
mutate_target(out_of_core out_of_core/* 0 --budget 4)
mutate_target(particles particles/* 2)
mutate_target(poisson poisson/*pp 2 --size 10)
mutate_target(sod sod/* 2)
mutate_target(tutorial tutorial/* 2 --size 22 --pairs 5)
mutate_target(snippets manual/snippets.cpp 0)
mutate_target(field_snippets manual/field_snippets.cpp 2)
mutate_target(mpi_snippets manual/mpi_snippets.cpp 2)
mutate_target(heat3d_fortran_on_double heat3d_fortran/* 2 16 20)
mutate_quickstart(mirror.c 0 twinmem)
mutate_quickstart(mirror.cpp 0 twinmem)
if(TWINMEM_ENABLE_FORTRAN)
  mutate_quickstart(mirror.f90 0 twinmem::fortran)
endif()
if(TWINMEM_ENABLE_MPI)
  mutate_quickstart(halo.cpp 2 twinmem::mpi)
endif()
if(TWINMEM_ENABLE_KOKKOS AND sim IN_LIST twinmem_kokkos_backends)
  mutate_quickstart(views.cpp 0 twinmem::kokkos KOKKOS)
endif()
if(TWINMEM_ENABLE_PYTHON AND TWINMEM_ENABLE_MPI)
  get_directory_property(python_tests DIRECTORY ${PROJECT_SOURCE_DIR}/tests/python TESTS)
  if(python_tests)
    mutation_test(heat_python heat_python/*.py 2 ${Python_EXECUTABLE} -m mpi4py ${examples}/heat_python/main.py --size 45 --steps 10)
  endif()
endif()
