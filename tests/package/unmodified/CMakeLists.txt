# A CUDA program that knows nothing of twinmem, built for each of the two ways to intercept its calls.
cmake_minimum_required(VERSION 3.22)
project(unmodified C)
find_package(CUDAToolkit REQUIRED)
find_package(twinmem REQUIRED COMPONENTS interpose)

add_executable(shared_runtime main.c)
target_link_libraries(shared_runtime PRIVATE CUDA::cudart)
add_executable(static_runtime main.c)
target_link_libraries(static_runtime PRIVATE twinmem::interpose CUDA::cudart_static)
