# twinmem's sources must see NaNs, infinities, signed zeros and denormals, whatever flags a parent project, a toolchain
# or a dependency brings. Every change here is local to twinmem's directories.

# Two kinds of flag cannot be fully undone by a later one. -Ofast lets GCC add stores that race between threads, and
# nvcc warns about a second value for one option.
function(twinmem_remove_fast_math variable)
  string(REPLACE -Ofast -O3 flags "${${variable}}")
  string(REGEX REPLACE "--?(use_fast_math|(ftz|prec-div|prec-sqrt)[= ](true|false))" "" flags "${flags}")
  set(${variable} "${flags}" PARENT_SCOPE)
endfunction()

get_directory_property(inherited_options COMPILE_OPTIONS)
twinmem_remove_fast_math(inherited_options)
set_property(DIRECTORY PROPERTY COMPILE_OPTIONS "${inherited_options}")
foreach(configuration IN LISTS CMAKE_BUILD_TYPE CMAKE_CONFIGURATION_TYPES)
  string(TOUPPER ${configuration} configuration)
  twinmem_remove_fast_math(CMAKE_CXX_FLAGS_${configuration})
  twinmem_remove_fast_math(CMAKE_CUDA_FLAGS_${configuration})
endforeach()
twinmem_remove_fast_math(CMAKE_CXX_FLAGS)
twinmem_remove_fast_math(CMAKE_CUDA_FLAGS)

# The rest are undone in the build rules. A target's own options would not do, since those of the libraries that it
# links come after them.
function(twinmem_add_to_rules placeholder flags)
  foreach(rule IN LISTS ARGN)
    if(DEFINED ${rule})
      string(REPLACE ${placeholder} "${placeholder} ${flags}" command "${${rule}}")
      set(${rule} "${command}" PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang|IntelLLVM")
  # Without -ftrapping-math, Clang may run a division ahead of its guard, and so raise an exception flag.
  twinmem_add_to_rules(<FLAGS> "-fno-fast-math -ftrapping-math" CMAKE_CXX_COMPILE_OBJECT)
  # Linked with fast math, a library makes every process that loads it flush denormals. -O3 cancels -Ofast.
  twinmem_add_to_rules(<LINK_LIBRARIES> "-O3 -fno-fast-math -fno-unsafe-math-optimizations"
    CMAKE_CXX_CREATE_SHARED_LIBRARY CMAKE_CXX_CREATE_SHARED_MODULE CMAKE_CXX_LINK_EXECUTABLE)
endif()
if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
  twinmem_add_to_rules(<FLAGS> "--ftz=false --prec-div=true --prec-sqrt=true -Xcompiler=-fno-fast-math"
    CMAKE_CUDA_COMPILE_OBJECT CMAKE_CUDA_COMPILE_WHOLE_COMPILATION CMAKE_CUDA_COMPILE_SEPARABLE_COMPILATION)
endif()
