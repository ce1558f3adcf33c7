"""mpi4py loads MPI outside the global scope, where the entry points must still find it."""

import os

import numpy as np
from mpi4py import MPI

import twinmem

comm = MPI.COMM_WORLD
rank, ranks = comm.rank, comm.size
twinmem.start_report()
assert os.environ["MPICH_GPU_SUPPORT_ENABLED"] == "1"

u = twinmem.Array((4, 3), np.float64)
u.host[:] = rank
u.to_device()
on_device = MPI.buffer.fromaddress(u.device.ptr, 96)
column = MPI.DOUBLE.Create_vector(4, 1, 3).Commit()
comm.Sendrecv([on_device[8:], 1, column], (rank + 1) % ranks, recvbuf=[on_device, 1, column])
comm.Iallreduce(MPI.IN_PLACE, [on_device[88:], MPI.DOUBLE]).Wait()
u.to_host()
column.Free()

expected = np.full((4, 3), rank)
expected[:, 0] = (rank - 1) % ranks
expected[3, 2] = sum(range(ranks))
np.testing.assert_array_equal(u.host, expected)
staged = {row["call"].removesuffix("_c"): row["to_device"]["bytes"] for row in twinmem.report()["staged"]}
assert staged == {"MPI_Iallreduce": 8, "MPI_Sendrecv": 32}, staged
