# twinmem_interposer(<name> <handlers> <folder>) adds the three targets through which a program reaches the library <handlers>:
#   <name>_wrap     is a static library whose link options send a program's CUDA calls to the handlers
#   <name>_preload  is a module that does so when the loader preloads it
#   <name>_run      is twinmem-run in <folder>/bin, which finds that module by the same relative path as once installed
set(twinmem_handler_sources allocation.cpp copies.cpp interception_state.cpp kokkos_labels.cpp)
list(TRANSFORM twinmem_handler_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/src/)

function(twinmem_interposer name handlers folder)
  set(sources ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/src)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  add_library(${name}_wrap STATIC ${sources}/wrap.cpp)
  add_library(${name}_preload MODULE ${sources}/preload.cpp)
  add_executable(${name}_run ${sources}/launcher.cpp)
  foreach(target ${name}_wrap ${name}_preload ${name}_run)
    twinmem_target(${target})
  endforeach()
  foreach(target ${name}_wrap ${name}_preload)
    target_include_directories(${target} SYSTEM PRIVATE ${twinmem_cuda_headers})
    target_link_libraries(${target} PUBLIC ${handlers})
  endforeach()

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources}/calls.inc)
  file(READ ${sources}/calls.inc calls)
  string(REGEX MATCHALL "\nINTERCEPT.cuda[A-Za-z0-9_]+" calls "${calls}")
  list(TRANSFORM calls REPLACE "\nINTERCEPT." ",--wrap=")
  list(JOIN calls "" wraps)
  # The undefined symbol pulls this library into the link, even if only later libraries call CUDA.
  target_link_options(${name}_wrap INTERFACE LINKER:--undefined=__wrap_cudaMalloc${wraps})
  target_compile_options(${name}_wrap PRIVATE -fno-exceptions)

  target_link_libraries(${name}_preload PRIVATE twinmem_internals)
  cmake_path(SET preload_folder NORMALIZE ${folder}/bin/${to_libraries})
  set_target_properties(${name}_preload PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${preload_folder} INSTALL_RPATH "$ORIGIN")

  target_link_libraries(${name}_run PRIVATE twinmem_internals)
  target_compile_definitions(${name}_run PRIVATE PRELOAD_FROM_PROGRAM="${to_libraries}/$<TARGET_FILE_NAME:${name}_preload>")
  set_target_properties(${name}_run PROPERTIES OUTPUT_NAME twinmem-run RUNTIME_OUTPUT_DIRECTORY ${folder}/bin)
  add_dependencies(${name}_run ${name}_preload)
endfunction()
