# This code is part of libtwinmem. It finds the OpenACC or OpenMP runtime that a program has linked, and links none itself.
twinmem_binding(twinmem include c_calls.cpp offload_runtime.cpp openacc.cpp openmp.cpp)
target_include_directories(twinmem_directives PRIVATE ../c/src)
