#!/usr/bin/env python3
"""twinmem against what a user of CuPy would write. Run it on two ranks, with python -m mpi4py."""

import statistics
import time
from collections.abc import Callable

import cupy
import numpy as np
from mpi4py import MPI

import twinmem
import twinmem.mpi

WORLD = MPI.COMM_WORLD
Work = Callable[[], None]


def contest(title: str, ours: Work, baseline: str, theirs: Work, repeats: int, target: float) -> None:
    """Runs them in turn, and prints the ratio of their median times."""
    seconds: dict[Work, list[float]] = {ours: [], theirs: []}
    for _ in range(11):
        for work, times in seconds.items():
            work()
            cupy.cuda.runtime.deviceSynchronize()
            WORLD.Barrier()
            start = time.perf_counter()
            for _ in range(repeats):
                work()
            cupy.cuda.runtime.deviceSynchronize()
            times.append(1e6 * (time.perf_counter() - start) / repeats)
    our_time, their_time = map(statistics.median, seconds.values())
    if WORLD.rank == 0:
        ratio = their_time / our_time
        print(f"| {title} | {our_time:.1f} µs | {baseline} | {their_time:.1f} µs | {ratio:.2f} | {target} |")


def by_hand(cube: MPI.Cartcomm, u: cupy.ndarray) -> Work:
    """Axis by axis, which fills the corners too. An axis with one rank copies on the device."""
    stream = cupy.cuda.get_current_stream()
    shape, nbytes = (2, *u.shape[1:]), 2 * u[0].nbytes
    sent, received = (np.ndarray(shape, u.dtype, cupy.cuda.alloc_pinned_memory(nbytes)) for _ in range(2))
    lower, upper = cube.Shift(0, 1)

    def exchange() -> None:
        u[1].get(stream, out=sent[0], blocking=False)
        u[-2].get(stream, out=sent[1], blocking=True)
        MPI.Request.Waitall(
            [
                cube.Irecv(received[0], lower, 1),
                cube.Irecv(received[1], upper, 0),
                cube.Isend(sent[0], lower, 0),
                cube.Isend(sent[1], upper, 1),
            ]
        )
        u[0].set(received[0], stream)
        u[-1].set(received[1], stream)
        u[:, 0], u[:, -1] = u[:, -2], u[:, 1]
        u[:, :, 0], u[:, :, -1] = u[:, :, -2], u[:, :, 1]

    return exchange


def halo_contest(cube: MPI.Cartcomm, edge: int) -> None:
    stream = cupy.cuda.get_current_stream()
    u = cupy.asarray(np.random.default_rng(cube.rank).random((edge + 2,) * 3))
    v = u.copy()
    plan = twinmem.mpi.HaloPlan(cube, (edge,) * 3, timeout=30)
    theirs, baseline = by_hand(cube, v), "slices, pinned buffers and mpi4py"
    contest(f"{edge}³ halo", lambda: plan.exchange(u, stream=stream), baseline, theirs, 20, 2.5)
    with plan.bind(u) as bound:
        contest(f"{edge}³ halo, bound", lambda: bound.enqueue(stream), baseline, theirs, 20, 2.5)
        bound.check()
    if not (u == v).all():
        raise SystemExit("The two ways gave different ghosts.")


def allocation_contest() -> None:
    own_pool = cupy.cuda.get_allocator()
    twinmem.use_for_cupy()

    def with_allocator(allocator: object) -> Work:
        def arrays() -> None:
            cupy.cuda.set_allocator(allocator)
            for _ in range(1000):
                cupy.empty(1 << 17)

        return arrays

    ours = with_allocator(cupy.cuda.get_allocator())
    contest("Make and drop 1,000 arrays of 1 MiB", ours, "CuPy's pool", with_allocator(own_pool), 10, 0.9)


def main() -> None:
    twinmem.mpi.select_device(WORLD)
    cube = WORLD.Create_cart([WORLD.size, 1, 1], [True] * 3)
    with cupy.cuda.Stream(non_blocking=True):
        for edge in (32, 128):
            halo_contest(cube, edge)
        allocation_contest()


if __name__ == "__main__":
    main()
