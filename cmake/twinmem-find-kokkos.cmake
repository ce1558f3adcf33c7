# Makes Kokkos::kokkos usable if it can be found. The arguments go to find_package.
function(twinmem_find_kokkos)
  if(NOT TARGET Kokkos::kokkos)
    set(CMAKE_CXX_EXTENSIONS OFF)  # or Kokkos 3 forces it into the cache
    find_package(Kokkos ${ARGN})
  endif()
  if(NOT TARGET Kokkos::kokkos)
    return()
  endif()

  # Debian's target names a folder that does not exist.
  get_target_property(folders Kokkos::kokkos INTERFACE_INCLUDE_DIRECTORIES)
  if(folders AND Kokkos_INCLUDE_DIRS AND NOT folders MATCHES "[;$]" AND NOT EXISTS "${folders}")
    set_target_properties(Kokkos::kokkos PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${Kokkos_INCLUDE_DIRS}")
  endif()
  set(twinmem_kokkos_devices "${Kokkos_DEVICES}" PARENT_SCOPE)
endfunction()
