include(${CMAKE_CURRENT_LIST_DIR}/CTargets.cmake)

# CMake refuses to export a library that links a target which the parent project builds and does not export. The
# libraries therefore link such a target through an imported one, which the package's config file defines again.
set(twinmem_parent_targets "")
foreach(dependency fmt::fmt MPI::MPI_CXX MPI::MPI_Fortran Kokkos::kokkos)
  if(TARGET ${dependency})
    get_target_property(imported ${dependency} IMPORTED)
    get_target_property(aliased ${dependency} ALIASED_TARGET)
    if(aliased OR NOT imported)
      list(APPEND twinmem_parent_targets ${dependency})
      add_library(twinmem::uses::${dependency} INTERFACE IMPORTED GLOBAL)
      target_link_libraries(twinmem::uses::${dependency} INTERFACE ${dependency})
    endif()
  endif()
endforeach()
get_property(twinmem_libraries GLOBAL PROPERTY TWINMEM_LIBRARIES)
foreach(dependency IN LISTS twinmem_parent_targets)
  foreach(library IN LISTS twinmem_libraries)
    foreach(property LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
      get_property(linked TARGET ${library} PROPERTY ${property})
      string(REPLACE ${dependency} twinmem::uses::${dependency} linked "${linked}")
      set_property(TARGET ${library} PROPERTY ${property} "${linked}")
    endforeach()
  endforeach()
endforeach()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/twinmem)
configure_package_config_file(cmake/twinmem-config.cmake.in twinmem-config.cmake INSTALL_DESTINATION ${package_dir}
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(twinmem-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/twinmem-config.cmake ${PROJECT_BINARY_DIR}/twinmem-config-version.cmake
  cmake/twinmem-cuda20.cmake cmake/twinmem-find-kokkos.cmake
  DESTINATION ${package_dir})

# For Makefile builds, which get MPI from its compiler wrappers. The files hold no absolute path to twinmem,
# and those for C and C++ only flags that nvcc takes too: not -Wl or -pthread.
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH pc_libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
function(twinmem_pkg_config pc_name pc_description pc_requires pc_libs)
  configure_file(cmake/twinmem.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

if(TWINMEM_SHARED)
  twinmem_pkg_config(twinmem "${PROJECT_DESCRIPTION}" "" "-ltwinmem -Xlinker -rpath=\${libdir}")
else()
  set(cuda_libs "")
  if(TWINMEM_ENABLE_CUDA)
    set(cuda_libs "-L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -lrt")
  endif()
  # With -x cu, nvcc would compile a library that is given by its path.
  cmake_path(GET TWINMEM_BACKTRACE_LIBRARY PARENT_PATH backtrace_folder)
  twinmem_pkg_config(twinmem "${PROJECT_DESCRIPTION}" fmt
    "-ltwinmem -L${backtrace_folder} -lbacktrace ${cuda_libs} -lstdc++ -lm -ldl -lpthread")
endif()
set(fortran_requires twinmem)
if(TWINMEM_ENABLE_MPI)
  twinmem_pkg_config(twinmem-mpi "Staged messages and halo plans" twinmem -ltwinmem_mpi)
endif()
if(twinmem_fortran_has_mpi)
  set(fortran_requires twinmem-mpi)
endif()
if(TWINMEM_ENABLE_FORTRAN)
  # twinmem looks up OpenACC's runtime by name, so the linker must keep it even if the program has no directive yet.
  set(fortran_libs "-ltwinmem_fortran -Wl,--no-as-needed")
  if(TWINMEM_SHARED)
    # flang does not take the -Xlinker that twinmem.pc has for nvcc, so this file names the libraries itself.
    if(twinmem_fortran_has_mpi)
      string(APPEND fortran_libs " -ltwinmem_mpi")
    endif()
    string(APPEND fortran_libs " -ltwinmem -Wl,-rpath=\${libdir}")
    set(fortran_requires "")
  endif()
  twinmem_pkg_config(twinmem-fortran "The Fortran module" "${fortran_requires}" "${fortran_libs}")
endif()
