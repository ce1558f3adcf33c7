# A project that enables only one language, which is not C++, builds the quickstart's program for it. It finds twinmem
# in a subdirectory, as a project made of packages does.
cmake_minimum_required(VERSION 3.22)
project(one_language ${LANGUAGE})
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
add_subdirectory(dependencies)
add_executable(mirror ${SOURCE})
target_link_libraries(mirror PRIVATE dependencies)
