# It rises when a program has to be recompiled, whatever the release is called.
set(twinmem_soversion 4)

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(TWINMEM_SHARED)
  set(twinmem_library_type SHARED)
else()
  set(twinmem_library_type STATIC)
endif()

# The settings of everything that this project compiles. None of them reaches users.
# KOKKOS says that it includes Kokkos: with CUDA, the code that nvcc makes of it is not pedantic.
function(twinmem_target name)
  target_compile_features(${name} PRIVATE cxx_std_20)
  set_target_properties(${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    C_STANDARD 99
    C_EXTENSIONS OFF
    CUDA_STANDARD 20
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  set(warnings -Wall -Wextra -Wnon-virtual-dtor)
  if("KOKKOS" IN_LIST ARGN AND "CUDA" IN_LIST twinmem_kokkos_devices)
    list(APPEND warnings -Wno-maybe-uninitialized)  # GCC finds one in Kokkos's std::optional
    # Kokkos hands a command to nvcc only if the command starts with the C++ compiler, and not with ccache.
    set_target_properties(${name} PROPERTIES CXX_COMPILER_LAUNCHER "")
  else()
    list(APPEND warnings -Wpedantic -Wconversion -Wshadow)
  endif()
  set(cuda_flags -Xcompiler=-Wall,-Wextra)
  set(c_flags -Wall -Wextra -Wpedantic -Wconversion)
  set(fortran_flags -std=f2018 -Wall -Wextra -Wno-compare-reals)
  if(TWINMEM_WERROR)
    foreach(flags warnings c_flags fortran_flags)
      list(APPEND ${flags} -Werror)
    endforeach()
    list(APPEND cuda_flags --Werror=all-warnings)
  endif()
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${warnings}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>"
    "$<$<COMPILE_LANGUAGE:C>:${c_flags}>" "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:${fortran_flags}>")
  if(TWINMEM_SANITIZE)
    target_compile_options(${name} PRIVATE
      "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${TWINMEM_SANITIZE};-fno-sanitize-recover=all;-fno-omit-frame-pointer>")
    target_link_options(${name} PRIVATE -fsanitize=${TWINMEM_SANITIZE})
  endif()
endfunction()

# Gives a library its SONAME, its search path and its exported symbols. The property TWINMEM_EXPORTS names their list.
function(twinmem_shared_library name)
  set(exports $<TARGET_PROPERTY:${name},TWINMEM_EXPORTS>)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(${name} PROPERTIES TWINMEM_EXPORTS ${PROJECT_SOURCE_DIR}/cmake/exports.map LINK_DEPENDS ${exports}
    VERSION ${twinmem_soversion}.${PROJECT_VERSION} SOVERSION ${twinmem_soversion} INSTALL_RPATH "$ORIGIN")
endfunction()

# An installed library, known to users as twinmem::<export_name>.
function(twinmem_library name export_name)
  add_library(${name} ${twinmem_library_type} ${ARGN})
  add_library(twinmem::${export_name} ALIAS ${name})
  twinmem_target(${name})
  set_property(GLOBAL APPEND PROPERTY TWINMEM_LIBRARIES ${name})
  # Asking it of a directory that has no C++ compiler is an error, even if only C is compiled there.
  target_compile_features(${name} INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
  target_include_directories(${name} PUBLIC $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
    install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endif()
  twinmem_shared_library(${name})
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${export_name})
  install(TARGETS ${name} EXPORT twinmem_${export_name})
  install(EXPORT twinmem_${export_name} NAMESPACE twinmem:: FILE ${export_name}-targets.cmake
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/twinmem)
endfunction()

# twinmem_link_first(<target> <library>): whatever links the target gets that library before any other, so that the
# library's wrappers take effect even if the project names MPI or the CUDA driver first. A static wrapper needs no such
# order. twinmem-config.cmake.in does the same for the installed libraries.
function(twinmem_link_first target library)
  if(TWINMEM_SHARED)
    string(JOIN $<COMMA> flags --push-state --no-as-needed $<TARGET_FILE:${library}> --pop-state)
    target_link_options(${target} INTERFACE $<BUILD_INTERFACE:$<HOST_LINK:LINKER:${flags}>>)
  endif()
endfunction()

# twinmem_binding(<library> <folder of headers> <file in src> ...): a binding that is part of the library that it serves.
function(twinmem_binding library headers)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  set(objects ${library}_${folder})
  list(TRANSFORM ARGN PREPEND src/)
  add_library(${objects} OBJECT ${ARGN})
  twinmem_target(${objects})
  set_target_properties(${objects} PROPERTIES UNITY_BUILD ON)
  # Lets one exported function be inlined in another.
  target_compile_options(${objects} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
  target_include_directories(${objects} PRIVATE $<TARGET_PROPERTY:${library},INCLUDE_DIRECTORIES>)
  target_compile_definitions(${objects} PRIVATE $<TARGET_PROPERTY:${library},COMPILE_DEFINITIONS>)
  target_link_libraries(${objects} PRIVATE twinmem_internals fmt::fmt)
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:${objects}>)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${headers}>)
  install(DIRECTORY ${headers}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endfunction()

# twinmem_directives(<target> <-fopenacc or -fopenmp> [openacc_double]), for GCC. Without offload flags, or on the
# double, regions run on the host.
function(twinmem_directives name flag)
  separate_arguments(offload UNIX_COMMAND "${TWINMEM_OFFLOAD_FLAGS}")
  target_link_libraries(${name} PRIVATE ${ARGN})
  if(NOT offload OR ARGN)
    set(offload -foffload=disable)
  endif()
  target_compile_options(${name} PRIVATE ${flag} ${offload})
  target_link_options(${name} PRIVATE ${flag} ${offload})
endfunction()
