# twinmem::c and twinmem::c_mpi link the same libraries as twinmem::twinmem and twinmem::mpi, but do not ask for C++20.
# They let C++17 code use the C headers.

# twinmem_c_target(<name that users link> <library> <the library's export set>)
function(twinmem_c_target export_name library export_set)
  set(name twinmem_${export_name}_interface)
  add_library(${name} INTERFACE)
  add_library(twinmem::${export_name} ALIAS ${name})
  set_property(GLOBAL APPEND PROPERTY TWINMEM_LIBRARIES ${name})
  get_target_property(includes ${library} INTERFACE_INCLUDE_DIRECTORIES)
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${export_name} INTERFACE_INCLUDE_DIRECTORIES "${includes}")
  target_link_libraries(${name} INTERFACE $<LINK_ONLY:${library}>)
  install(TARGETS ${name} EXPORT ${export_set})
endfunction()

twinmem_c_target(c twinmem twinmem_twinmem)
if(TWINMEM_ENABLE_MPI)
  twinmem_c_target(c_mpi twinmem_mpi twinmem_mpi)
  target_link_libraries(twinmem_c_mpi_interface INTERFACE twinmem_c_interface MPI::MPI_CXX)
  twinmem_link_first(twinmem_c_mpi_interface twinmem_mpi)
endif()
