add_library(twinmem_host_backends OBJECT
  communication/box_table.cpp communication/field_pass.cpp communication/packing.cpp communication/partition.cpp communication/shared_memory.cpp
  cpu/cpu_backend.cpp sim/address_space.cpp sim/scheduler.cpp sim/sim_backend.cpp sim/sim_streams.cpp)
twinmem_target(twinmem_host_backends)
set_target_properties(twinmem_host_backends PROPERTIES UNITY_BUILD ON)
target_link_libraries(twinmem_host_backends PRIVATE twinmem_internals)

target_sources(twinmem PRIVATE select.cpp $<TARGET_OBJECTS:twinmem_host_backends>)

# The tests also build these against a double of the runtime.
file(GLOB twinmem_cuda_host_sources CONFIGURE_DEPENDS cuda/*.cpp)
set(twinmem_cuda_host_sources ${twinmem_cuda_host_sources} PARENT_SCOPE)

if(TWINMEM_ENABLE_CUDA)
  # A private, static runtime: the library loads where CUDA is not installed, and has its own last-error slot.
  target_sources(twinmem PRIVATE ${twinmem_cuda_host_sources}
    cuda/field_pass.cu cuda/kernels.cu cuda/large_boxes.cu cuda/launch.cu cuda/packing.cu cuda/partition.cu)
  target_compile_definitions(twinmem PRIVATE TWINMEM_HAS_CUDA)
  target_link_libraries(twinmem PRIVATE CUDA::cudart_static)
  set_target_properties(twinmem PROPERTIES CUDA_RUNTIME_LIBRARY None UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${twinmem_cuda_host_sources} TARGET_DIRECTORY twinmem PROPERTIES UNITY_GROUP cuda)
endif()
