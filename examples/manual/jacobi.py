"""Solves 5 u - (the sum of the four neighbours) = 1 on a periodic grid. The solution is u = 1."""

import importlib
import sys

import numpy as np
from mpi4py import MPI

import twinmem
from twinmem import mpi

SWEEPS, MOST_BATCHES = 10, 100

world = MPI.COMM_WORLD
mpi.select_device(world)
on_gpu = twinmem.backend() == "cuda"
xp = importlib.import_module("cupy" if on_gpu else "numpy")
stream = xp.cuda.Stream(non_blocking=True).use() if on_gpu else None

domain = mpi.Domain(cells=(32, 24), ghost=1, periodic=True)
mine = mpi.decompose(world, domain)
plan = mpi.PatchPlan(world, domain, mine)
shape = [cells + 2 for cells in mine.cells]
u, change, squared = twinmem.Array(shape, label="u"), twinmem.Array(shape, label="change"), twinmem.Array(1)
u.host[...] = 0
u.to_device(stream)
v, dv = xp.from_dlpack(u.device), xp.from_dlpack(change.device)

with (
    plan.bind(u.device) as halo,
    plan.bind_reduce(mpi.Reduction.dot(change.device, change.device), squared.device) as norm,
):
    for batch in range(1, MOST_BATCHES + 1):
        for _ in range(SWEEPS):
            halo.enqueue(stream)
            dv[1:-1, 1:-1] = (1 + v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:]) / 5 - v[1:-1, 1:-1]
            v[1:-1, 1:-1] += dv[1:-1, 1:-1]
        # The GPU works on this batch while the host reads the previous batch's norm.
        if batch > 1 and np.sqrt(squared.host[0]) < 1e-8:
            break
        norm.enqueue(stream)
        squared.to_host(stream)
    else:
        sys.exit("the solver did not converge")
    u.to_host(stream)

if world.rank == 0:
    print(f"converged after {batch * SWEEPS} sweeps")
sys.exit(0 if np.abs(u.host - 1).max() < 1e-8 else "the solution is wrong")
