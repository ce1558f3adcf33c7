"""On two ranks, of which the second leaves a sum early. With the argument "unseen", the first never waits for it."""

import sys

import numpy as np
import pytest
from mpi4py import MPI

import twinmem
from twinmem import mpi

WORLD = MPI.COMM_WORLD


def failed_sum(mass: twinmem.Array, stream: twinmem.Stream) -> mpi.BoundExchange | None:
    mass.host[...] = 1
    mass.to_device()
    total = mpi.bind_allreduce(WORLD, mass.device)
    if WORLD.rank == 0:
        total.enqueue(stream)
    WORLD.Barrier()
    if WORLD.rank == 0:
        return total
    total.close()
    return None


def every_way_to_the_values_raises() -> None:
    mass, stream = twinmem.Array(1), twinmem.Stream()
    if (total := failed_sum(mass, stream)) is None:
        return
    for look in (
        lambda: mass.host,
        lambda: mass.host,
        lambda: np.asarray(mass.device),
        lambda: np.from_dlpack(mass.device),
        lambda: mass.on_host("read").__enter__(),
        mass.to_host,
        stream.wait,
        twinmem.synchronize,
        total.close,
    ):
        with pytest.raises(twinmem.Error, match="rank 1"):
            look()
    mass.host[...] = 2
    mass.to_device(stream)
    stream.wait()


def another_exception_does_not_hide_it() -> None:
    if (total := failed_sum(twinmem.Array(1), stream := twinmem.Stream())) is None:
        return
    with pytest.raises(twinmem.Error, match="rank 1"):
        stream.wait()
    with pytest.raises(twinmem.Error, match="rank 1") as raised, total:
        raise KeyError(stream)
    assert isinstance(raised.value.__context__, KeyError)


def dropping_an_exchange_waits_for_no_peer() -> None:
    mass, stream = twinmem.Array(1), twinmem.Stream()
    mass.host[...] = 1
    mass.to_device()
    total = mpi.bind_allreduce(WORLD, mass.device)
    if WORLD.rank == 1:
        WORLD.Barrier()
    total.enqueue(stream)
    del total
    if WORLD.rank == 0:
        WORLD.Barrier()
    mass.to_host()
    assert mass.host[0] == 2


if sys.argv[1:] == ["unseen"]:
    failed_sum(twinmem.Array(1), twinmem.Stream())
else:
    every_way_to_the_values_raises()
    another_exception_does_not_hide_it()
    dropping_an_exchange_waits_for_no_peer()
