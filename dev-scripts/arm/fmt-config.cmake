# The host's fmt headers serve any processor, without its library.
add_library(fmt::fmt INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
# GCC misjudges fmt's own buffers once it can inline all of it.
target_compile_options(fmt::fmt INTERFACE -Wno-array-bounds -Wno-stringop-overflow)
