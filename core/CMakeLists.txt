# What the project's own code needs to see core's private headers.
add_library(twinmem_internals INTERFACE)
target_include_directories(twinmem_internals INTERFACE include src)
target_link_libraries(twinmem_internals INTERFACE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

# Objects, so that tests can reach classes that the library does not export.
add_library(twinmem_core OBJECT
  src/base/box.cpp
  src/base/host_memory.cpp
  src/base/metadata_arena.cpp
  src/base/locks.cpp
  src/base/process.cpp
  src/base/settings.cpp
  src/base/sizes.cpp
  src/base/streams.cpp
  src/base/warnings.cpp
  src/blocks/adopt.cpp
  src/blocks/allocate.cpp
  src/blocks/observe.cpp
  src/blocks/release.cpp
  src/diagnostics/accounts.cpp
  src/diagnostics/checker.cpp
  src/diagnostics/diagnostics.cpp
  src/diagnostics/faults.cpp
  src/diagnostics/formats.cpp
  src/diagnostics/paint.cpp
  src/diagnostics/pending_copies.cpp
  src/diagnostics/protection.cpp
  src/diagnostics/timeline.cpp
  src/diagnostics/watch.cpp
  src/diagnostics/watch_copies.cpp
  src/front/interop.cpp
  src/front/memory_manager.cpp
  src/front/operations.cpp
  src/front/runtime.cpp
  src/front/stream.cpp
  src/owners/allocators.cpp
  src/owners/arena.cpp
  src/owners/group.cpp
  src/owners/holes.cpp
  src/owners/pitched.cpp
  src/owners/scope.cpp
  src/pool/unpooled.cpp
  src/pool/heap.cpp
  src/pool/pool.cpp
  src/pool/pool_set.cpp
  src/pool/pools.cpp
  src/pool/upstream.cpp
  src/registry/address_index.cpp
  src/registry/page_map.cpp
  src/registry/registry.cpp
  src/tracking/access.cpp
  src/tracking/hazards.cpp
  src/tracking/mirrors.cpp
  src/tracking/range_set.cpp
  src/tracking/range_tree.cpp
  src/tracking/eviction.cpp
  src/tracking/resize.cpp
  src/tracking/eviction_order.cpp
  src/tracking/sync.cpp
  src/tracking/validity.cpp
  src/transfer/copier.cpp
  src/transfer/pipeline.cpp)
twinmem_target(twinmem_core)
target_link_libraries(twinmem_core PRIVATE twinmem_internals nlohmann_json::nlohmann_json)
target_compile_options(twinmem_core PRIVATE -fno-semantic-interposition)

# An allocation passes through several small classes. Compiled as one, they take half the instructions.
set_target_properties(twinmem_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
get_target_property(sources twinmem_core SOURCES)
foreach(source IN LISTS sources)
  if(source MATCHES "^src/(blocks|pool|registry|front)/")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP allocation)
  elseif(source MATCHES "^src/(owners|diagnostics)/")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${CMAKE_MATCH_1})
  else()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP transfer)
  endif()
endforeach()

twinmem_library(twinmem twinmem $<TARGET_OBJECTS:twinmem_core>)
target_link_libraries(twinmem PRIVATE $<BUILD_INTERFACE:twinmem_internals> fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
# Some versions of CMake cannot ask nvcc for C++20 by themselves.
target_compile_options(twinmem INTERFACE $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-std=c++20>)
target_link_options(twinmem PRIVATE LINKER:-Bsymbolic-functions)
