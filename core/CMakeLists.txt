# The project's own code links this target to see the private headers of the core and the backends.
add_library(twinmem_internals INTERFACE)
target_include_directories(twinmem_internals INTERFACE include src ../backends)
target_link_libraries(twinmem_internals INTERFACE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

# Objects, so that tests can reach classes that the library does not export.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} src/*/*.cpp)
add_library(twinmem_core OBJECT ${sources})
twinmem_target(twinmem_core)
target_link_libraries(twinmem_core PRIVATE twinmem_internals nlohmann_json::nlohmann_json ${TWINMEM_BACKTRACE_LIBRARY})
target_include_directories(twinmem_core SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/backtrace)
target_compile_options(twinmem_core PRIVATE -fno-semantic-interposition)

# The page of TWINMEM_PROFILE is compiled into the library.
file(GLOB page_parts CONFIGURE_DEPENDS src/profile/web/*)
add_custom_command(OUTPUT page_template.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/src/profile/web -DCHART_JS=${twinmem_chart_js}
    -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/page_template.cpp -P ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake
  DEPENDS ${page_parts} ${twinmem_chart_js} ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake
  VERBATIM)
target_sources(twinmem_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_template.cpp)

# An allocation passes through several small classes. Compiled as one, they take half the instructions.
set_target_properties(twinmem_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  if(source MATCHES "^src/(blocks|pool|registry|front)/")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP allocation)
  elseif(source MATCHES "^src/profile/")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP profile)
  elseif(source MATCHES "^src/check/")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP check)
  elseif(source MATCHES "^src/(report|trace)/")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP diagnostics)
  elseif(source MATCHES "^src/owners/")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP owners)
  else()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP transfer)
  endif()
endforeach()

twinmem_library(twinmem twinmem $<TARGET_OBJECTS:twinmem_core>)
target_link_libraries(twinmem PRIVATE $<BUILD_INTERFACE:twinmem_internals> fmt::fmt Threads::Threads ${CMAKE_DL_LIBS}
  ${TWINMEM_BACKTRACE_LIBRARY})
# Some versions of CMake cannot ask nvcc for C++20 by themselves.
target_compile_options(twinmem INTERFACE $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-std=c++20>)
target_link_options(twinmem PRIVATE LINKER:-Bsymbolic-functions)
# This lets program_lines.cpp hide the system's libraries from libbacktrace, which would read the debug information of all.
if(TWINMEM_SHARED)
  target_link_options(twinmem PRIVATE LINKER:--wrap=dl_iterate_phdr)
endif()
