// This is the table of intercepted calls. CALL(name, operation, parameters ...) gives a call its MPI_ and PMPI_ entry
// points. It names the call's `Operation`, and the meaning of each `Parameter` in order. A call is listed only if the MPI
// that twinmem is built with has it, because some programs test whether a function exists.
#define CALL(name, ...) ENTRY_POINTS(MPI_##name, __VA_ARGS__)

// CALL_AND_C also adds the call's `_c` form, which takes large counts.
#if MPI_VERSION >= 4
#define CALL_AND_C(name, ...) CALL(name, __VA_ARGS__) CALL(name##_c, __VA_ARGS__)
#else
#define CALL_AND_C(name, ...) CALL(name, __VA_ARGS__)
#endif

// Open MPI 5 has the calls of MPI 4 but for large counts, and Open MPI 4 has persistent collectives as an extension.
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define HAS_MPI_4_CALLS
#define PERSISTENT_COLLECTIVE(name, ...) CALL_AND_C(name##_init, __VA_ARGS__)
#elif OMPI_MAJOR_VERSION == 4
#define PERSISTENT_COLLECTIVE(name, ...) ENTRY_POINTS(MPIX_##name##_init, __VA_ARGS__)
#else
#define PERSISTENT_COLLECTIVE(name, ...)
#endif

#define SEND SendBuf, SendCount, SendType
#define RECV RecvBuf, RecvCount, RecvType
#define SEND_V SendBuf, SendCounts, SendDispls, SendType
#define RECV_V RecvBuf, RecvCounts, RecvDispls, RecvType
#define SEND_W SendBuf, SendCounts, SendDispls, SendTypes
#define RECV_W RecvBuf, RecvCounts, RecvDispls, RecvTypes

// Point to point
#define SEND_MODE(blocking, nonblocking)                           \
  CALL_AND_C(blocking, PointToPoint, SEND, Dest, Other1, Comm)             \
  CALL_AND_C(nonblocking, PointToPoint, SEND, Dest, Other1, Comm, Request) \
  CALL_AND_C(blocking##_init, PointToPoint, SEND, Dest, Other1, Comm, Request)
SEND_MODE(Send, Isend)
SEND_MODE(Bsend, Ibsend)
SEND_MODE(Ssend, Issend)
SEND_MODE(Rsend, Irsend)
CALL_AND_C(Recv, PointToPoint, RECV, Source, Other1, Comm, Status)
CALL_AND_C(Irecv, PointToPoint, RECV, Source, Other1, Comm, Request)
CALL_AND_C(Recv_init, PointToPoint, RECV, Source, Other1, Comm, Request)
CALL_AND_C(Mrecv, PointToPoint, RECV, Message, Status)
CALL_AND_C(Imrecv, PointToPoint, RECV, Message, Request)
CALL_AND_C(Sendrecv, PointToPoint, SEND, Dest, Other1, RECV, Source, Other2, Comm, Status)
CALL_AND_C(Sendrecv_replace, Replace, RECV, Dest, Other1, Source, Other2, Comm, Status)
CALL_AND_C(Buffer_attach, Attach, RecvBuf, Other1)
#ifdef HAS_MPI_4_CALLS
CALL_AND_C(Isendrecv, PointToPoint, SEND, Dest, Other1, RECV, Source, Other2, Comm, Request)
CALL_AND_C(Isendrecv_replace, Replace, RECV, Dest, Other1, Source, Other2, Comm, Request)
CALL(Psend_init, Partitioned, SendBuf, Other1, SendCount, SendType, Dest, Other2, Comm, Other3, Request)
CALL(Precv_init, Partitioned, RecvBuf, Other1, RecvCount, RecvType, Source, Other2, Comm, Other3, Request)
#endif

// Requests. MPI_Cancel needs no entry point, because the call that completes a request sees that it was cancelled.
CALL(Start, Start, Request)
CALL(Startall, Start, RequestCount, Request)
CALL(Wait, Complete, Request, Status)
CALL(Waitall, Complete, RequestCount, Request, Status)
CALL(Waitany, Complete, RequestCount, Request, Index, Status)
CALL(Waitsome, Complete, RequestCount, Request, OutCount, Indices, Status)
CALL(Test, Complete, Request, Flag, Status)
CALL(Testall, Complete, RequestCount, Request, Flag, Status)
CALL(Testany, Complete, RequestCount, Request, Index, Flag, Status)
CALL(Testsome, Complete, RequestCount, Request, OutCount, Indices, Status)
CALL(Request_get_status, Complete, RequestByValue, Flag, Status)
CALL(Request_free, Free, Request)
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
CALL(Request_get_status_all, Complete, RequestCount, Request, Flag, Status)
CALL(Request_get_status_any, Complete, RequestCount, Request, Index, Flag, Status)
CALL(Request_get_status_some, Complete, RequestCount, Request, OutCount, Indices, Status)
CALL_AND_C(Comm_attach_buffer, Attach, Comm, RecvBuf, Other1)
CALL_AND_C(Session_attach_buffer, Attach, Other1, RecvBuf, Other2)
#endif

// After these calls, a program may rely on a receive whose request it has freed.
CALL(Barrier, Synchronize, Comm)
CALL(Probe, Synchronize, Source, Other1, Comm, Status)
CALL(Iprobe, Synchronize, Source, Other1, Comm, Flag, Status)
CALL(Mprobe, Synchronize, Source, Other1, Comm, Message, Status)
CALL(Improbe, Synchronize, Source, Other1, Comm, Flag, Message, Status)
CALL(Win_fence, Synchronize, Other1, Win)
CALL(Win_wait, Synchronize, Win)

// Collectives
#define COLLECTIVE(blocking, nonblocking, ...)     \
  CALL_AND_C(blocking, __VA_ARGS__, Comm)             \
  CALL_AND_C(nonblocking, __VA_ARGS__, Comm, Request) \
  PERSISTENT_COLLECTIVE(blocking, __VA_ARGS__, Comm, Other1, Request)
COLLECTIVE(Bcast, Ibcast, Bcast, RECV, Root)
COLLECTIVE(Gather, Igather, Gather, SEND, RECV, Root)
COLLECTIVE(Gatherv, Igatherv, Gather, SEND, RECV_V, Root)
COLLECTIVE(Scatter, Iscatter, Scatter, SEND, RECV, Root)
COLLECTIVE(Scatterv, Iscatterv, Scatter, SEND_V, RECV, Root)
COLLECTIVE(Allgather, Iallgather, Allgather, SEND, RECV)
COLLECTIVE(Allgatherv, Iallgatherv, Allgather, SEND, RECV_V)
COLLECTIVE(Alltoall, Ialltoall, Alltoall, SEND, RECV)
COLLECTIVE(Alltoallv, Ialltoallv, Alltoall, SEND_V, RECV_V)
COLLECTIVE(Alltoallw, Ialltoallw, Alltoall, SEND_W, RECV_W)
COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, NeighborAllgather, SEND, RECV)
COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, NeighborAllgather, SEND, RECV_V)
COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, NeighborAlltoall, SEND, RECV)
COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, NeighborAlltoall, SEND_V, RECV_V)
COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, NeighborAlltoall, SEND_W, RECV_W)
COLLECTIVE(Reduce, Ireduce, Reduce, SendBuf, RECV, Op, Root)
COLLECTIVE(Allreduce, Iallreduce, Allreduce, SendBuf, RECV, Op)
COLLECTIVE(Scan, Iscan, Allreduce, SendBuf, RECV, Op)
COLLECTIVE(Exscan, Iexscan, Exscan, SendBuf, RECV, Op)
COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, ReduceScatter, SendBuf, RECV, Op)
COLLECTIVE(Reduce_scatter, Ireduce_scatter, ReduceScatter, SendBuf, RecvBuf, RecvCounts, RecvType, Op)
CALL_AND_C(Reduce_local, ReduceLocal, SendBuf, RECV, Op)

// Packing
CALL_AND_C(Pack, Pack, SEND, PackedBuf, PackedSize, Position, Comm)
CALL_AND_C(Unpack, Unpack, PackedBuf, PackedSize, Position, RECV, Comm)
CALL_AND_C(Pack_external, Pack, DataRep, SEND, PackedBuf, PackedSize, Position)
CALL_AND_C(Unpack_external, Unpack, DataRep, PackedBuf, PackedSize, Position, RECV)

// Files. DESCRIPTION stands for a buffer with its count and type, and ADDRESS for the buffer alone.
#define FILE_CALLS(verb, DESCRIPTION, ADDRESS)                                    \
  CALL_AND_C(File_##verb, FileIo, File, DESCRIPTION, Status)                       \
  CALL_AND_C(File_##verb##_all, FileIo, File, DESCRIPTION, Status)                 \
  CALL_AND_C(File_##verb##_shared, FileIo, File, DESCRIPTION, Status)              \
  CALL_AND_C(File_##verb##_ordered, FileIo, File, DESCRIPTION, Status)             \
  CALL_AND_C(File_##verb##_at, FileIo, File, Other1, DESCRIPTION, Status)          \
  CALL_AND_C(File_##verb##_at_all, FileIo, File, Other1, DESCRIPTION, Status)      \
  CALL_AND_C(File_i##verb, FileIo, File, DESCRIPTION, Request)                     \
  CALL_AND_C(File_i##verb##_all, FileIo, File, DESCRIPTION, Request)               \
  CALL_AND_C(File_i##verb##_shared, FileIo, File, DESCRIPTION, Request)            \
  CALL_AND_C(File_i##verb##_at, FileIo, File, Other1, DESCRIPTION, Request)        \
  CALL_AND_C(File_i##verb##_at_all, FileIo, File, Other1, DESCRIPTION, Request)    \
  CALL_AND_C(File_##verb##_all_begin, FileBegin, File, DESCRIPTION)              \
  CALL_AND_C(File_##verb##_ordered_begin, FileBegin, File, DESCRIPTION)          \
  CALL_AND_C(File_##verb##_at_all_begin, FileBegin, File, Other1, DESCRIPTION)   \
  CALL(File_##verb##_all_end, FileEnd, File, ADDRESS, Status)                \
  CALL(File_##verb##_ordered_end, FileEnd, File, ADDRESS, Status)            \
  CALL(File_##verb##_at_all_end, FileEnd, File, ADDRESS, Status)
FILE_CALLS(read, RECV, RecvBuf)
FILE_CALLS(write, SEND, SendBuf)

// One-sided calls
#define TARGET Dest, Other1, Other2, Other3
CALL_AND_C(Win_create, Attach, RecvBuf, WindowBytes, Other1, Other2, Comm, Other3)
CALL(Win_attach, Attach, Win, RecvBuf, WindowBytes)
CALL_AND_C(Put, OneSided, SEND, TARGET, Win)
CALL_AND_C(Rput, OneSided, SEND, TARGET, Win, Other4)
CALL_AND_C(Get, OneSided, RECV, TARGET, Win)
CALL_AND_C(Rget, OneSided, RECV, TARGET, Win, Other4)
CALL_AND_C(Accumulate, OneSided, SEND, TARGET, Op, Win)
CALL_AND_C(Raccumulate, OneSided, SEND, TARGET, Op, Win, Other4)
CALL_AND_C(Get_accumulate, OneSided, SEND, RECV, TARGET, Op, Win)
CALL_AND_C(Rget_accumulate, OneSided, SEND, RECV, TARGET, Op, Win, Other4)
CALL(Fetch_and_op, OneSided, SendBuf, RecvBuf, RecvType, Dest, Other1, Op, Win)
CALL(Compare_and_swap, OneSided, SendBuf, CompareBuf, RecvBuf, RecvType, Dest, Other1, Win)

// The profile's page is written before this call, which runs no exit handlers.
CALL(Abort, Abort, Comm, Other1)

// Starting MPI
CALL(Init, Init, Other1, Other2)
CALL(Init_thread, Init, Other1, Other2, Other3, Other4)
#ifdef HAS_MPI_4_CALLS
CALL(Session_init, Init, Other1, Other2, Other3)
#endif
