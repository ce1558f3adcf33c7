import sys

import numpy as np
from mpi4py import MPI

import twinmem
from twinmem import mpi

world = MPI.COMM_WORLD
mpi.select_device(world)
domain = mpi.Domain(cells=(48, 32), ghost=1)
mine = mpi.decompose(world, domain)
plan = mpi.PatchPlan(world, domain, mine)

u = twinmem.Array([cells + 2 for cells in mine.cells], label="u")  # u has a ghost layer on each side.
i, j = np.mgrid[mine.slices]  # These are the indices of this rank's cells in the whole grid.
u.host[...] = np.pad(0.1 * ((i + 1) * (j + 1)), 1)
u.to_device()
total = plan.reduce(mpi.Reduction.sum(u.device))

if world.rank == 0:
    print(f"sum = {total:.16e}")
sys.exit(0 if abs(total - 0.1 * sum(range(49)) * sum(range(33))) < 1e-9 else "the sum is wrong")
