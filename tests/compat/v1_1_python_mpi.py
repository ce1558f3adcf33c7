"""On two ranks."""

import numpy as np
from mpi4py import MPI

import twinmem
from twinmem import mpi

line = MPI.COMM_WORLD.Create_cart([2], periods=[False])
rank = line.rank


def grids():
    plan = mpi.HaloPlan(line, [3], ghost=1, corners=False, transport="staged", timeout=60)
    plan.self_test()
    assert isinstance(plan, mpi.Plan) and plan.explain()
    u = np.full(5, 1.0 + rank)
    assert u[plan.interior()].size == 2 and len(plan.shell(1)) == 1
    walled = mpi.Field(u, boundaries={0: (mpi.Boundary.odd(), mpi.Boundary.constant(7))})
    exchange = plan.begin(walled, depth=1)
    assert isinstance(exchange, mpi.Exchange) and exchange.progress() in (True, False)
    exchange.end()
    assert (u[0], u[4]) == [(-1, 2), (1, 7)][rank]

    stream = twinmem.Stream()
    v = twinmem.Array(5, np.int64)
    v.host[...] = rank
    v.to_device(stream)
    with plan.bind([v.device]) as halo:
        assert isinstance(halo, mpi.BoundExchange)
        halo.start(stream)
        halo.finish(stream)
    v.to_host()
    assert (v.host[0], v.host[4]) == (0, 1)


def meshes():
    u = np.array([3.0 + rank, 0.0])
    mpi.IndexPlan(line, [rank, 1 - rank], owned=1).exchange(u, operation="forward")
    assert u[1] == 4 - rank
    largest = mpi.bind_allreduce(line, u, "max")
    largest.enqueue()
    largest.check()
    largest.close()
    assert list(u) == [4, 4]


assert mpi.select_device(line) == twinmem.current_device()
grids()
meshes()
assert mpi.report(line)["ranks"] == 2 and mpi.report_table(line)
