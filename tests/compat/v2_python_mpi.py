"""Runs on two ranks, and uses what release 2.0 added to the Python interface, with and without MPI."""

import numpy as np
from mpi4py import MPI

import twinmem
from twinmem import mpi

world = MPI.COMM_WORLD
rank = world.rank
twinmem.initialize(sides_may_differ="scratch*", profile=None)

domain = mpi.Domain([4, 3], ghost=1, periodic=True, corners=False)
numbers = np.arange(12.0).reshape(4, 3)
assert mpi.arrange_ranks(2, domain, [0, 1]) == (2, 1)
mine = mpi.decompose(world, domain, [2, 0])
assert mine == mpi.Patch((2 * rank, 0), (2, 3))
u = np.pad(numbers[mine.slices], 1, constant_values=-1)


def graphs():
    stream, other, event = twinmem.Stream(), twinmem.Stream(), twinmem.Event()
    v = twinmem.Array(2, np.complex128)
    v.let_sides_differ()
    v.host[...] = 1 + 1j * rank
    with mpi.bind_allreduce(world, v.device) as total:

        def step():
            v.to_device(stream)
            total.enqueue(stream)
            v.to_host(stream)

        graph = twinmem.Graph(stream, step)
        graph.launch(stream)
        graph.launch(stream)
        event.record(stream)
        event.order(other)
        other.wait()
        assert event.done()
        event.wait()
        # The first launch sums 1 and 1 + 1j, and the second launch sums two copies of that result.
        assert list(v.host) == [4 + 2j] * 2


def patches(plan):
    plan.rebuild([mine])
    plan.self_test()
    assert u[plan.interior(0, 1)].size + sum(u[box].size for box in plan.shell(0, 1)) == 6
    surface = np.empty((2, 4))
    fields, only_x = [mpi.Field([u]), mpi.Field(surface, dimensions="cx")], [0]
    with plan.bind(fields, axes=only_x) as bound:
        for exchange in (
            lambda: plan.exchange(fields, axes=only_x),
            lambda: plan.begin(fields, axes=only_x).end(),
            bound.enqueue,
        ):
            surface[...] = rank
            exchange()
            assert list(surface[1]) == [1 - rank, rank, rank, 1 - rank]
            assert u[3, 1] == numbers[2 - 2 * rank, 0] and u[1, 0] == -1


def reductions(plan):
    # The cells hold 0 to 11, so their sum is 66 and the sum of their squares is 506.
    where, greatest = np.ones(4, np.int64), np.zeros(1)
    results = plan.reduce([mpi.Reduction.sum(u), mpi.Reduction.dot(u, u), mpi.Reduction.min(u, where)])
    assert list(results) == [66, 506, 0] and not where.any()
    with plan.bind_reduce(mpi.Reduction.max(u, where), greatest) as bound:
        bound.enqueue()
    assert greatest[0] == 11 and list(where) == [3, 2, 0, 0]


def redistribution():
    everything = mpi.Layout(mpi.Patch([0, 0], [4, 3]))
    gather = mpi.Redistribution(world, domain, mpi.Layout([mine], ghost=1), everything, transport="staged", timeout=60)
    whole, transposed = np.zeros((4, 3)), np.zeros((3, 4))
    gather.copy(u, whole)
    with gather.bind(u, mpi.Field(transposed, order=[0, 1])) as bound:
        bound.enqueue()
    assert (whole == numbers).all() and (transposed == numbers.T).all() and "staged" in gather.explain()


def particles():
    migration = mpi.Migration(world, transport="staged", timeout=60)
    ids = np.array([rank, 7])
    assert migration.prepare([1 - rank, -1]) == 1
    migration.move(ids)
    assert ids[0] == 1 - rank and "staged" in migration.explain()

    space = mpi.ParticleSpace(mpi.Bounds([0], [2]), periodic=True, drops_strays=False)
    migration.set_boxes(space, mpi.Bounds([rank], [rank + 1]))
    x = np.array([rank + 1.5, 0])
    assert migration.prepare_positions([x], 1) == 1
    migration.move([x])
    assert x[0] == rank + 0.5


graphs()
patch_plan = mpi.PatchPlan(world, domain, [], transport="staged", timeout=60)
patches(patch_plan)
reductions(patch_plan)
redistribution()
particles()
