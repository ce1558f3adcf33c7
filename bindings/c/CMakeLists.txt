# The C calls are part of the libraries that they serve.
function(add_c_interface library source headers)
  target_sources(${library} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  set_source_files_properties(${source} TARGET_DIRECTORY ${library} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${headers}>)
  install(DIRECTORY ${headers}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endfunction()

add_c_interface(twinmem src/memory.cpp include)
if(TWINMEM_ENABLE_MPI)
  add_c_interface(twinmem_mpi src/mpi.cpp mpi_include)
endif()
