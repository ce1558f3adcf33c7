# Before 3.25.2, CMake does not know that nvcc has C++20. Asked for it, it then fails, or puts -std=c++17 after
# twinmem's own flag. The cache makes the answer hold in every directory.
if(CMAKE_VERSION VERSION_LESS 3.25.2 AND NOT (CMAKE_CUDA_COMPILER_VERSION AND CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12))
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
endif()
