twinmem_library(twinmem_fortran fortran
  src/allocation.cpp src/arguments.cpp src/arrays.cpp src/descriptors.cpp src/structure_sizes.cpp src/twinmem.F90
  src/twinmem_arrays.f90 src/twinmem_base.F90 src/twinmem_constants.f90 src/twinmem_directives.f90
  src/twinmem_lookups.f90 src/twinmem_moving.f90 src/twinmem_owners.f90 src/twinmem_runtime.f90 src/twinmem_streams.f90)
set_target_properties(twinmem_fortran PROPERTIES UNITY_BUILD ON)
set(modules ${CMAKE_CURRENT_BINARY_DIR}/modules)
set_target_properties(twinmem_fortran PROPERTIES Fortran_MODULE_DIRECTORY ${modules})
target_include_directories(twinmem_fortran PUBLIC $<BUILD_INTERFACE:${modules}> PRIVATE ../c/src)
target_link_libraries(twinmem_fortran PUBLIC twinmem PRIVATE $<BUILD_INTERFACE:twinmem_internals> fmt::fmt)
# Every module file is installed, because flang's file for a module refers to those of the modules that it uses.
install(DIRECTORY ${modules}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

# This loop writes a procedure for each type and rank. One procedure of assumed rank would not work, because gfortran
# passes a pointer's rank only if the pointer is defined.
file(READ src/specifics.f90.in template)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/specifics.f90.in)
set(parts specifics adopt_names allocate_names deallocate_names resize_names)
foreach(part IN LISTS parts)
  set(${part} "")
endforeach()
foreach(type "real(c_float)" "real(c_double)" "complex(c_float)" "complex(c_double)" "integer(c_int8_t)"
    "integer(c_int32_t)" "integer(c_int64_t)" "logical(4)" "logical(8)")
  set(colons :)
  set(bounds "allocation%lower(1):allocation%upper(1)")
  foreach(rank RANGE 1 7)
    if(rank GREATER 1)
      string(APPEND colons ", :")
      string(APPEND bounds ", &\n    allocation%lower(${rank}):allocation%upper(${rank})")
    endif()
    string(MAKE_C_IDENTIFIER "${type}${rank}" name)
    string(CONFIGURE "${template}" text @ONLY)
    string(APPEND specifics "${text}")
    foreach(generic adopt allocate deallocate resize)
      string(APPEND ${generic}_names "module procedure ${generic}_${name}\n")
    endforeach()
  endforeach()
endforeach()
foreach(part IN LISTS parts)
  file(CONFIGURE OUTPUT generated/${part}.inc CONTENT "${${part}}")
endforeach()
target_include_directories(twinmem_fortran PRIVATE src ${CMAKE_CURRENT_BINARY_DIR}/generated)

# The C++ code must read descriptors through the Fortran compiler's own header, whichever compiler builds that code.
if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
  target_sources(twinmem_fortran PRIVATE src/gfortran_descriptors.cpp)
  execute_process(COMMAND ${CMAKE_Fortran_COMPILER} -print-file-name=include/ISO_Fortran_binding.h
    OUTPUT_VARIABLE header OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
else()
  file(REAL_PATH ${CMAKE_Fortran_COMPILER} flang)
  cmake_path(SET header NORMALIZE ${flang}/../../include/flang/ISO_Fortran_binding.h)
  if(CMAKE_Fortran_COMPILER_VERSION VERSION_LESS 20)
    target_compile_options(twinmem_fortran PUBLIC "$<$<COMPILE_LANGUAGE:Fortran>:SHELL:-mmlir -allow-assumed-rank>")
  endif()
endif()
configure_file(${header} descriptors/ISO_Fortran_binding.h COPYONLY)
target_include_directories(twinmem_fortran SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/descriptors)

if(twinmem_fortran_has_mpi)
  target_sources(twinmem_fortran PRIVATE src/exchanges.cpp src/fields.cpp src/geometry.cpp src/plans.cpp
    src/redistributions.cpp src/reductions.cpp src/twinmem_decomposition.f90 src/twinmem_fields.f90 src/twinmem_halos.f90
    src/twinmem_messages.f90 src/twinmem_particles.f90 src/twinmem_plans.f90 src/twinmem_redistributions.f90
    src/twinmem_reductions.f90)
  target_compile_definitions(twinmem_fortran PRIVATE TWINMEM_HAS_MPI)
  target_link_libraries(twinmem_fortran PUBLIC MPI::MPI_Fortran PRIVATE twinmem_mpi)
  twinmem_link_first(twinmem_fortran twinmem_mpi)
endif()
