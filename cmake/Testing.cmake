# twinmem_test(<name> BACKEND <backend> [LABELS ...] [ENVIRONMENT ...] COMMAND ...)
# Adds a test. These labels decide where it runs:
#   repeat      Another test runs the same bodies, so `./dev test` leaves this one to `./dev soak`.
#   asan, tsan  `./dev test asan` or `./dev test tsan` runs it, and the target asan_tests or tsan_tests builds it.
#   threads     `./dev soak` runs it ten times under ThreadSanitizer.
# A test on the cuda backend is skipped where there is no GPU. Check mode allocates in its signal handler, which is
# safe there: the signal comes from the thread's own use of a block, and never from inside malloc.
function(twinmem_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" BACKEND "LABELS;ENVIRONMENT;COMMAND")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "TWINMEM_BACKEND=${test_BACKEND};GTEST_BRIEF=1;TSAN_OPTIONS=report_signal_unsafe=0;${test_ENVIRONMENT}"
    LABELS "${test_LABELS}"
    SKIP_REGULAR_EXPRESSION "the cuda backend was asked for, but there is no"
    TIMEOUT ${TWINMEM_TEST_TIMEOUT})
  list(TRANSFORM test_COMMAND REPLACE "^\\$<TARGET_FILE:(.+)>$" "\\1")
  foreach(sanitizer asan tsan)
    foreach(word IN LISTS test_COMMAND)
      if(sanitizer IN_LIST test_LABELS AND TARGET "${word}")
        add_dependencies(${sanitizer}_tests ${word})
      endif()
    endforeach()
  endforeach()
  if("TWINMEM_CHECK=on" IN_LIST test_ENVIRONMENT)
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "twinmem: check")
  endif()
endfunction()

# Lets Open MPI run as root, as CI does, and run more ranks than there are cores. MPI leaks by design, and
# ThreadSanitizer cannot see the atomic operations by which an MPI library orders its own threads.
set(twinmem_mpi_environment
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
  ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=report_signal_unsafe=0:ignore_noninstrumented_modules=1)

# Adds a test that mpirun starts on RANKS ranks. The other arguments are those of twinmem_test.
function(twinmem_mpi_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "BACKEND;RANKS" "LABELS;ENVIRONMENT;COMMAND")
  twinmem_test(${name} BACKEND ${test_BACKEND} LABELS mpi ${test_LABELS}
    ENVIRONMENT ${twinmem_mpi_environment} ${test_ENVIRONMENT}
    COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${test_RANKS} ${MPIEXEC_PREFLAGS} ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES PROCESSORS ${test_RANKS})
endfunction()

# Adds the label `repeat` to tests that a loop has made.
function(twinmem_label_repeats)
  set_property(TEST ${ARGN} APPEND PROPERTY LABELS repeat)
endfunction()

# The backends that this build has.
set(backends_to_test cpu sim)
if(TWINMEM_ENABLE_CUDA)
  list(APPEND backends_to_test cuda)
endif()

# The backends that the Kokkos in use can run on.
if("CUDA" IN_LIST twinmem_kokkos_devices)
  set(twinmem_kokkos_backends cuda)
else()
  set(twinmem_kokkos_backends cpu sim)
endif()
