add_library(fortran_checks OBJECT checks.f90)
twinmem_target(fortran_checks)
target_include_directories(fortran_checks INTERFACE ${CMAKE_CURRENT_BINARY_DIR})

function(fortran_program name)
  add_executable(fortran_${name}_test ${name}_test.f90)
  twinmem_target(fortran_${name}_test)
  target_link_libraries(fortran_${name}_test PRIVATE fortran_checks twinmem::fortran ${ARGN})
endfunction()

find_package(OpenMP REQUIRED COMPONENTS Fortran)
fortran_program(arrays OpenMP::OpenMP_Fortran)
twinmem_test(fortran.arrays BACKEND sim COMMAND fortran_arrays_test)

if(twinmem_fortran_has_mpi)
  fortran_program(halos)
  twinmem_mpi_test(fortran.halos BACKEND sim RANKS 2 COMMAND $<TARGET_FILE:fortran_halos_test>)
endif()
