# The shared LIBRARIES export nothing but twinmem's own names and its wrappers of MPI_Abort and MPI_Finalize, carry the SONAME of this release, and keep what is
# private under its own version.
foreach(library IN LISTS LIBRARIES)
  execute_process(COMMAND nm --dynamic --defined-only --demangle ${library} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "[0-9a-f]+ [A-Za-z] ((typeinfo|typeinfo name|vtable) for )?(twinmem[:_]|__twinmem|_QMtwinmem|TWINMEM_|kokkosp_|P?MPI_Abort|P?MPI_Finalize)[^\n]*\n" ""
    strangers "${symbols}")
  string(REGEX MATCH "detail::(Blocks|Copier|Pool|PoolDirectory|ScopedAccess|Streams|SyncPoint)::[^\n]*@TWINMEM_1" internal "${symbols}")
  execute_process(COMMAND readelf --dynamic ${library} OUTPUT_VARIABLE header COMMAND_ERROR_IS_FATAL ANY)
  if(strangers OR internal OR NOT symbols MATCHES "@TWINMEM_1" OR NOT header MATCHES "soname: .libtwinmem[a-z_]*.so.${SOVERSION}]")
    message(FATAL_ERROR "${library} has the wrong SONAME, or exports\n${strangers}${internal}")
  endif()
endforeach()
