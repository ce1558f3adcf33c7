# heat3d passes its own check, writes its picture, and gives the same field on every number of ranks, across restarts
# and in Fortran.
include(${CMAKE_CURRENT_LIST_DIR}/../common/same_bits.cmake)

file(REMOVE_RECURSE ${FOLDER})
file(MAKE_DIRECTORY ${FOLDER})

function(expect_same_file first second)
  file(SHA256 ${FOLDER}/${first} first_hash)
  file(SHA256 ${FOLDER}/${second} second_hash)
  if(NOT first_hash STREQUAL second_hash)
    message(FATAL_ERROR "${first} and ${second} differ")
  endif()
endfunction()

macro(run_from_step step ranks)
  expect_same_bits(${ranks} ${PROGRAM} --size 21 --steps 30 --picture ${FOLDER}/${ranks}.png ${ARGN})
  if(NOT output MATCHES "from step ${step}\n")
    message(FATAL_ERROR "The run on ${ranks} ranks did not start from step ${step}")
  endif()
  expect_same_file(1.png ${ranks}.png)
endmacro()

run_from_step(0 1 --checkpoint ${FOLDER}/last.1)
run_from_step(0 2 --checkpoint ${FOLDER}/early --checkpoint-step 7)
run_from_step(7 8 --restart ${FOLDER}/early --checkpoint ${FOLDER}/early --checkpoint-step 23)
run_from_step(23 4 --restart ${FOLDER}/early --checkpoint ${FOLDER}/last.4)
expect_same_file(last.1 last.4)
file(READ ${FOLDER}/1.png signature LIMIT 4 HEX)
if(NOT signature STREQUAL "89504e47")
  message(FATAL_ERROR "The picture is no PNG")
endif()
if(FORTRAN)
  expect_same_bits(3 ${FORTRAN} 21 30)
endif()

# The rest does not depend on the backend.
if(NOT "$ENV{TWINMEM_BACKEND}" STREQUAL "cpu")
  return()
endif()
set(ENV{OMPI_MCA_odls_base_sigkill_timeout} 0)  # Open MPI would otherwise linger for seconds after a failed run.

function(expect_error cause)
  execute_process(COMMAND ${MPIEXEC} -n 2 ${PROGRAM} ${ARGN} WORKING_DIRECTORY ${FOLDER} RESULT_VARIABLE status ERROR_VARIABLE errors)
  if(status EQUAL 0 OR NOT errors MATCHES "rank 0: [^\n]*${cause}" OR NOT errors MATCHES "rank 1: [^\n]*${cause}")
    message(FATAL_ERROR "Both ranks should have failed with '${cause}', but the status is ${status} after:\n${errors}")
  endif()
endfunction()

execute_process(COMMAND truncate --size=-1 ${FOLDER}/last.4 COMMAND_ERROR_IS_FATAL ANY)
expect_error("No such file" --restart missing)
expect_error("has 74103 bytes, but should have 74104" --size 21 --restart last.4)
expect_error("has 21\\^3 cells, but --size is 22" --size 22 --restart last.1)
expect_error("No such file" --checkpoint missing/last)
