set(twinmem_handler_sources allocation.cpp copies.cpp interception_state.cpp kokkos_labels.cpp)
list(TRANSFORM twinmem_handler_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/cuda/)

# twinmem-run finds the libraries that it preloads by this path from its own folder. A wheel has them all in one folder.
if(SKBUILD)
  set(twinmem_bin_to_libraries .)
else()
  file(RELATIVE_PATH twinmem_bin_to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
endif()

# twinmem_preload_folder(<variable> <folder>) gives the folder in which a launcher in <folder>/bin looks for its libraries.
function(twinmem_preload_folder variable folder)
  cmake_path(SET path NORMALIZE ${folder}/bin/${twinmem_bin_to_libraries})
  set(${variable} ${path} PARENT_SCOPE)
endfunction()

# twinmem_cuda_interposer(<name> <handlers> <folder>) adds the two targets through which CUDA calls reach the library <handlers>:
#   <name>_wrap     is a static library whose link options send a program's CUDA calls to the handlers
#   <name>_preload  is a module that does so when the launcher in <folder>/bin preloads it
function(twinmem_cuda_interposer name handlers folder)
  set(sources ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cuda)
  add_library(${name}_wrap STATIC ${sources}/wrap.cpp)
  add_library(${name}_preload MODULE ${sources}/preload.cpp)
  foreach(target ${name}_wrap ${name}_preload)
    twinmem_target(${target})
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
  twinmem_preload_folder(preload_folder ${folder})
  set_target_properties(${name}_preload PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${preload_folder} INSTALL_RPATH "$ORIGIN")
endfunction()

# twinmem_launcher(<name> <folder> <library> ...) builds twinmem-run in <folder>/bin, to preload those libraries.
function(twinmem_launcher name folder)
  add_executable(${name} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run/launcher.cpp)
  twinmem_target(${name})
  target_link_libraries(${name} PRIVATE twinmem_internals)
  list(TRANSFORM ARGN REPLACE ".+" "\"${twinmem_bin_to_libraries}/$<TARGET_FILE_NAME:\\0>\"" OUTPUT_VARIABLE paths)
  list(JOIN paths , paths)
  target_compile_definitions(${name} PRIVATE PRELOADS_FROM_PROGRAM=${paths})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME twinmem-run RUNTIME_OUTPUT_DIRECTORY ${folder}/bin)
  add_dependencies(${name} ${ARGN})
endfunction()
