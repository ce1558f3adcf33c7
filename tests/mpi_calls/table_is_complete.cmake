# Every function that <mpi.h> declares with a buffer and a datatype, or that starts or completes a request, has entry
# points in LIBRARY.
execute_process(COMMAND ${COMPILER} -E -P -x c ${FLAGS} -include mpi.h /dev/null OUTPUT_VARIABLE header COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND nm --dynamic --defined-only ${LIBRARY} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " MPI_[A-Za-z0-9_]+ ?\\([^)]*void ?\\*[^)]*MPI_Datatype[^)]*\\)" with_buffers "${header}")
string(REGEX MATCHALL " MPI_(Wait|Test|Start|Request_get_status)_?(any|all|some)? ?\\(" completing "${header}")
list(LENGTH with_buffers count)
if(count LESS 90 OR NOT completing)
  message(FATAL_ERROR "Only ${count} functions with buffers were found in <mpi.h>")
endif()
foreach(declaration IN LISTS with_buffers completing)
  string(REGEX MATCH "MPI_[A-Za-z0-9_]+" name "${declaration}")
  # These take the state of a callback or of the tool interface, and no message.
  if(NOT name MATCHES "^MPI_(T_|Register_datarep|CONVERSION_FN|Datarep)" AND NOT (symbols MATCHES " ${name}\n" AND symbols MATCHES " P${name}\n"))
    message(SEND_ERROR "${name} has no entry point")
  endif()
endforeach()
