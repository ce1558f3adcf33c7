"""Reductions give what exact arithmetic gives on one undivided array. Run these under mpirun, on 1 to 4 ranks."""

import gc
import math
import threading
import weakref

import numpy as np
import pytest
from mpi4py import MPI
from undivided import LAST, RANK, RANKS, WORLD, converter, cut, tiles

import twinmem
from twinmem import mpi
from twinmem.mpi import Reduction

DOMAIN = mpi.Domain((6, 5, 4), ghost=(1, 2, 0))
EVERYTHING = mpi.Patch((0, 0, 0), DOMAIN.cells)


def values(seed, dtype="f8", components=()):
    """Returns numbers of both signs that span 8 decades, so that the order of a plain sum would matter."""
    random, shape = np.random.default_rng(seed), DOMAIN.cells + components
    return (random.normal(size=shape) * 10 ** random.uniform(0, 8, shape)).astype(dtype)


def exact(u, v):
    return [math.fsum(u.ravel().tolist()), math.fsum((u.astype(float) * v).ravel().tolist()), u.min(), u.max()]


def all_four(u, v, least=None, greatest=None):
    return [Reduction.sum(u), Reduction.dot(u, v), Reduction.min(u, least), Reduction.max(u, where=greatest)]


def is_close(results, expected):
    return all(abs(got - want) <= math.ulp(want) for got, want in zip(results, expected, strict=True))


@pytest.mark.parametrize(
    ("library", "dtype"),
    [
        ("numpy", "f8"),
        ("numpy", "i4"),
        ("xp", "f8"),
        ("twinmem", "f4"),
        ("twinmem", "i8"),
        ("torch", "f8"),
        ("jax", "f4"),
    ],
)
def test_results_are_exact_and_do_not_depend_on_the_patches(xp, library, dtype):
    convert, u, v = converter(library, xp), values(0, dtype, (2,)), values(1, dtype, (2,))
    alone = mpi.PatchPlan(MPI.COMM_SELF, mpi.Domain(DOMAIN.cells, 0), EVERYTHING).reduce(all_four(u, v))
    assert is_close(alone, exact(u, v))
    fill = np.nan if u.dtype.kind == "f" else 2**31 - 1
    for patches in (tiles(DOMAIN.cells, 0), tiles(DOMAIN.cells, 1, ranks=1)):
        fields = [[convert(array) for array in cut(whole, patches, DOMAIN.ghost, fill)] for whole in (u, v)]
        places, plan = np.zeros((2, 4), np.int64), mpi.PatchPlan(WORLD, DOMAIN, patches)
        assert plan.reduce(all_four(*fields, *places), stream=twinmem.Stream()) == alone
        assert places.tolist() == [list(np.unravel_index(at, u.shape)) for at in (u.argmin(), u.argmax())]


def test_every_kind_of_plan_counts_a_value_once():
    whole, mine = np.arange(1.0, 2 * RANKS + 2), np.arange(2 * RANK, 2 * RANK + 3)
    line = mpi.HaloPlan(WORLD.Create_cart([RANKS], [False]), [2])
    faces = mpi.Field(np.pad(whole[mine], 1, constant_values=np.nan), centring="face_x")
    assert line.reduce(Reduction.sum(faces)) == whole.sum()
    nodes, where = np.frombuffer(whole[mine].tobytes()), np.zeros(4, np.int64)
    results = mpi.IndexPlan(WORLD, 100 + mine).reduce((Reduction.dot(nodes, nodes), Reduction.max(nodes, where)))
    assert results == [whole @ whole, whole[-1]] and where[0] == 100 + 2 * RANKS


def test_named_dimensions_and_values_that_are_not_finite():
    mine, u, where = mpi.decompose(WORLD, DOMAIN), values(2), np.zeros(4, np.int64)
    u[5, 1, 2], plan = np.inf, mpi.PatchPlan(WORLD, DOMAIN, mine)
    (own,) = cut(u, [mine], DOMAIN.ghost)
    field = mpi.Field(own.T.copy(), dimensions="zyx")
    assert plan.reduce([Reduction.sum(field), Reduction.max(field, where)]) == [np.inf] * 2
    assert where.tolist() == [5, 1, 2, 0] and math.isnan(plan.reduce(Reduction.sum(own * np.nan)))


@pytest.mark.parametrize("side", ["host", "device"])
def test_a_bound_reduction_runs_in_a_graph(xp, side):
    mine, stream = mpi.decompose(WORLD, DOMAIN), twinmem.Stream()
    u = twinmem.Array(np.add(mine.cells, np.multiply(2, DOMAIN.ghost)))
    results, where = twinmem.Array(4), twinmem.Array(4, np.int64)
    reductions = all_four(u.device, u.device, getattr(where, side))
    with mpi.PatchPlan(WORLD, DOMAIN, mine).bind_reduce(reductions, getattr(results, side)) as bound:

        def step():
            u.to_device(stream)
            bound.enqueue(stream)
            if side == "device":
                results.to_host(stream)
                where.to_host(stream)

        graph = twinmem.Graph(stream, step)
        for whole in map(values, range(3)):
            u.host[...] = cut(whole, [mine], DOMAIN.ghost, np.nan)[0]
            graph.launch(stream)
            assert is_close(results.host, exact(whole, whole)) and whole[tuple(where.host[:3])] == whole.min()


@pytest.mark.skipif(twinmem.backend() != "cuda", reason="needs a GPU")
def test_a_graph_of_cupy_kernels_reads_a_bound_reductions_result(xp):
    mine, whole, stream = mpi.decompose(WORLD, DOMAIN), values(3), xp.cuda.Stream(non_blocking=True)
    with stream:
        u, largest = xp.asarray(cut(whole, [mine], DOMAIN.ghost, 0)[0]), xp.ones(1)
        xp.divide(u, largest, out=u)  # CuPy loads the kernels outside the graph.
        xp.add(u, 0.0, out=u)
        bound = mpi.PatchPlan(WORLD, DOMAIN, mine).bind_reduce(Reduction.max(u), largest)

        def step():
            bound.enqueue(stream)
            xp.divide(u, largest, out=u)
            xp.add(u, 2.0, out=u)

        graph = twinmem.Graph(stream, step)
        for _ in range(3):
            graph.launch(stream)
            whole = whole / whole.max() + 2
        assert u[1:-1, 2:-2].tolist() == whole[mine.slices].tolist()
    bound.close()


def test_a_bound_reduction_keeps_its_arrays_and_its_plan(xp):
    mine, whole, result = mpi.decompose(WORLD, DOMAIN), values(4, "i4"), xp.zeros(())
    u, where = xp.asarray(cut(whole, [mine], DOMAIN.ghost)[0]), np.zeros(4, np.int64)
    kept = [weakref.ref(u), weakref.ref(where)]
    bound = mpi.PatchPlan(WORLD, DOMAIN, mine).bind_reduce(Reduction.min(u, where), result)
    del u, where
    gc.collect()
    bound.enqueue()
    assert result == whole.min() == whole[tuple(kept[1]()[:3])] and kept[0]() is not None
    bound.close()
    assert all(array() is None for array in kept)


U, WHERE = np.ones(4), np.zeros(4, np.int64)


@pytest.fixture
def line():
    return mpi.HaloPlan(WORLD.Create_cart([RANKS], [True]), [2], timeout=60)


@pytest.mark.parametrize(
    ("reductions", "words"),
    [
        (U, "reduction 0 is a ndarray, not a `Reduction`"),
        (Reduction.sum(U[1:]), "reduction 0"),
        (Reduction.sum(U.astype(complex)), "complex"),
        (Reduction.sum(U.astype("f2")), "float16"),
        (Reduction.dot(U, "u"), "the second field of reduction 0 is a str"),
        (Reduction.min(U, np.zeros(4)), "`where` of reduction 0 has the dtype float64"),
        (Reduction.min(U, WHERE[:3]), "needs 4"),
        (Reduction.max(U, np.broadcast_to(WHERE, 4)), "read-only"),
        (Reduction.max(WHERE, WHERE), "overlap"),
        ([Reduction.min(U, WHERE), Reduction.max(U, WHERE)], "overlap"),
    ],
)
def test_one_ranks_bad_reduction_fails_every_rank(line, reductions, words):
    mine = reductions if LAST else Reduction.sum(U)
    with pytest.raises(twinmem.Error, match=words):
        line.reduce(mine)
    with pytest.raises(twinmem.Error, match=words):
        line.bind_reduce(mine, np.zeros(2))
    assert line.reduce(Reduction.sum(U)) == 2 * RANKS


@pytest.mark.parametrize(
    ("results", "words"),
    [
        (np.zeros(1), "needs 2"),
        (np.zeros(2, "f4"), "not float64"),
        (np.zeros(4)[::2], "contiguous"),
        (U[2:], "overlap"),
    ],
)
def test_one_ranks_bad_results_fail_every_rank(line, results, words):
    with pytest.raises(twinmem.Error, match=words):
        line.bind_reduce([Reduction.sum(U)] * 2, results if LAST else np.zeros(2))


@pytest.mark.skipif(RANKS == 1, reason="needs a peer to wait for")
def test_python_runs_while_a_reduction_waits(line):
    # The other ranks go on only when a second thread of the first has run.
    second_thread = threading.Timer(0.1 if RANK == 0 else 0, WORLD.Barrier)
    second_thread.start()
    if RANK != 0:
        second_thread.join()
    assert line.reduce(Reduction.sum(U)) == 2 * RANKS
    second_thread.join()
