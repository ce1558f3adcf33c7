# Runs INFO as a user would, on sim, and reads what it prints.
function(run status)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env ${ARGN} RESULT_VARIABLE result OUTPUT_VARIABLE output ERROR_VARIABLE errors)
  if(NOT result EQUAL status)
    message(FATAL_ERROR "${ARGN} ended with ${result}:\n${output}${errors}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

# expect(<pattern> [key ...]): of the last output, or of that member of its JSON.
function(expect pattern)
  set(value "${output}")
  if(ARGC GREATER 1)
    string(JSON value GET "${output}" ${ARGN})
  endif()
  if(NOT value MATCHES "${pattern}")
    message(FATAL_ERROR "'${pattern}' is not in ${ARGN} of\n${output}")
  endif()
endfunction()

run(0 ${INFO} --help)
expect("--measure")
run(2 ${INFO} --fast)
run(2 ${INFO} json)

run(0 "TWINMEM_DEVICE_BUDGET=1.5 g" TWINMEM_CHEK=on ${INFO} --no-mpi --JSON --measure)
expect("^sim$" ranks 0 backend)
expect("TWINMEM_BACKEND asks" ranks 0 why)
expect("^1.5 GiB$" ranks 0 settings TWINMEM_DEVICE_BUDGET)
expect("TWINMEM_CHEK is not a setting" ranks 0 warnings 0)
expect("^[1-9]" ranks 0 links 1 down_bytes_per_second)

run(0 TWINMEM_BACKEND=auto CUDA_VISIBLE_DEVICES=-1 ${INFO} --no-mpi)
expect("backend +cpu, since there is no .*No GPU is in use")
run(1 TWINMEM_KIND=fast ${INFO} --no-mpi)
expect("libraries.*FAILED +twinmem: TWINMEM_KIND='fast'")

if(NOT MPIEXEC)
  return()
endif()

run(0 TWINMEM_SIM_DEVICES=2 ${MPIEXEC} -n 3 ${INFO} --json --measure)
expect("^MPI_THREAD_" mpi thread_level)
expect("^1$" ranks 1 device index)
expect("same device" peers 1 kind)
expect("^2$" peers 1 to)
expect("^ipc$" peers 2 transport)
expect("^ON$" exchanges 0 ghosts_right)
expect("^staged$" exchanges 1 used)
expect("does not report GPU support" exchanges 2 refusal)

run(0 TWINMEM_BACKEND=cpu ${MPIEXEC} -n 2 ${INFO} --measure)
expect("nccl +refused: no peer took it")

# One rank's mistake is reported, and hangs no other.
run(1 ${MPIEXEC} -n 1 ${INFO} --measure : -n 1 env TWINMEM_POOL=maybe ${INFO} --measure)
expect("Rank 1 on [^\n]*\n +FAILED +twinmem: TWINMEM_POOL='maybe'")
run(1 ${MPIEXEC} -n 1 ${INFO} --measure : -n 1 env TWINMEM_DEVICE_BUDGET=0 ${INFO} --measure)
expect("auto +FAILED: on rank 1")
