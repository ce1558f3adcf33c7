# Builds and runs examples/quickstart outside the tree. MODE says where it gets twinmem: from an installation
# that has been moved, or through FetchContent.
function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY OUTPUT_QUIET)
endfunction()

execute_process(COMMAND mktemp -d OUTPUT_VARIABLE work OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(COPY ${SOURCE}/examples/quickstart DESTINATION ${work})

if(MODE STREQUAL "installed")
  run(${CMAKE_COMMAND} --install ${BINARY} --prefix ${work}/first)
  file(RENAME ${work}/first "${work}/moved here")
  file(GLOB_RECURSE package_files "${work}/moved here/*.cmake")
  foreach(file IN LISTS package_files)
    file(READ "${file}" text)
    string(FIND "${text}" "${SOURCE}/" position)
    if(NOT position EQUAL -1)
      message(FATAL_ERROR "${file} refers to the source tree")
    endif()
  endforeach()
  set(options "-DCMAKE_PREFIX_PATH=${work}/moved here")
else()
  # A repository of the working tree, so that the test needs no history and sees uncommitted changes.
  foreach(part CMakeLists.txt backends cmake core mpi)
    file(COPY ${SOURCE}/${part} DESTINATION ${work}/repository)
  endforeach()
  set(git git -C ${work}/repository -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false)
  run(${git} init --quiet --initial-branch=main)
  run(${git} add .)
  run(${git} commit --quiet --message=snapshot)
  # Static, and without CUDA or MPI, which no other test builds.
  set(options -DTWINMEM_GIT_URL=file://${work}/repository -DTWINMEM_SHARED=OFF -DTWINMEM_ENABLE_CUDA=OFF
    -DTWINMEM_ENABLE_MPI=OFF)
endif()

run(${CMAKE_COMMAND} -S ${work}/quickstart -B ${work}/build -G ${GENERATOR} -DCMAKE_CXX_COMPILER=${COMPILER} ${options})
run(${CMAKE_COMMAND} --build ${work}/build --parallel 2)
run(${work}/build/mirror)
if(MODE STREQUAL "installed" AND MPIEXEC)
  run(${MPIEXEC} -n 2 ${work}/build/halo)
endif()
file(REMOVE_RECURSE ${work})
