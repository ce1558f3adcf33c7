"""Run these under mpirun, on any number of ranks."""

import threading
import time

import numpy as np
import pytest
from mpi4py import MPI

import twinmem
from twinmem import mpi

WORLD = MPI.COMM_WORLD
RANK, RANKS = WORLD.rank, WORLD.size
LAST = RANK == RANKS - 1
CELLS = (3, 4, 5)


@pytest.fixture(scope="module")
def ring():
    mpi.select_device(WORLD)
    return WORLD.Create_cart([RANKS, 1, 1], [True] * 3)


def halo(*components):
    """This rank's part of one periodic array, as it is before an exchange and after."""
    whole = np.arange(RANKS * 60.0 * np.prod(components, dtype=int)).reshape(3 * RANKS, 4, 5, *components)
    after = np.pad(whole, [(1, 1)] * 3 + [(0, 0)] * len(components), "wrap")[3 * RANK : 3 * RANK + 5]
    before = np.full_like(after, -1)
    before[1:-1, 1:-1, 1:-1] = after[1:-1, 1:-1, 1:-1]
    return before, after.tolist()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("components", [(), (2,), (2, 1, 3, 2)])
def test_ghosts_arrive_in_any_order_and_library(ring, xp, order, components):
    before, after = halo(*components)
    plan = mpi.HaloPlan(ring, CELLS)
    for library in (np, xp):
        u, v = (library.array(before, dtype, order=order) for dtype in ("f8", "i4"))
        plan.exchange([u, v])
        assert u.tolist() == v.tolist() == after


def test_one_exchange_mixes_surface_fields_with_volumes_whose_axes_differ_between_ranks(ring, xp):
    (volume, after), tracers = halo(), halo(2, 3)
    letters, axes = ("C, z y c x", (3, 2, 1, 4, 0)) if LAST else ("xzycc", (0, 2, 1, 3, 4))
    q, kij = xp.array(tracers[0].transpose(axes), order="C"), xp.array(volume.transpose(2, 0, 1), order="C")
    ps, wall = xp.array(volume[:, :, 1]), xp.array(volume[:, 2, :].T, order="C")
    fields = [mpi.Field(q, dimensions=letters), ps, mpi.Field(wall, dimensions="zx"), mpi.Field(kij, order=(1, 0, 2))]
    mpi.HaloPlan(ring, CELLS).exchange(fields)
    assert q.transpose(np.argsort(axes).tolist()).tolist() == tracers[1] and kij.transpose(1, 2, 0).tolist() == after
    assert ps.tolist() == np.array(after)[:, :, 1].tolist() and wall.T.tolist() == np.array(after)[:, 2, :].tolist()


@pytest.mark.parametrize("axes", [0, [2], (0, 1), []])
def test_axes_limit_an_exchange(ring, axes):
    (before, after), plan = halo(), mpi.HaloPlan(ring, CELLS)
    filled = tuple(slice(None) if axis in np.atleast_1d(axes) else slice(1, -1) for axis in range(3))
    expected, arrays = before.copy(), [before.copy() for _ in range(3)]
    expected[filled] = np.array(after)[filled]
    plan.exchange(arrays[0], axes=axes)
    plan.begin(arrays[1], axes=axes).end()
    plan.bind(arrays[2], axes=axes).enqueue()
    assert all((u == expected).all() for u in arrays)


def test_interleaved_views_are_separate_fields(ring):
    before, after = halo(2)
    mpi.HaloPlan(ring, CELLS).exchange((before[..., 0], before[..., 1]), stream=twinmem.Stream())
    assert before.tolist() == after


def test_pytorch_tensors_are_fields_and_jax_arrays_are_read_only(ring):
    torch, jnp = pytest.importorskip("torch"), pytest.importorskip("jax.numpy")
    before, after = halo()
    plan = mpi.HaloPlan(ring, CELLS)
    for device in ("cpu", "cuda") if twinmem.backend() == "cuda" else ("cpu",):
        tensor = torch.tensor(before, device=device)
        plan.exchange(tensor)
        assert tensor.tolist() == after
    with pytest.raises(twinmem.Error, match="field 0 is read-only"):
        plan.exchange(jnp.array(before))


@pytest.mark.parametrize("transport", [None, "Staged"])
def test_a_bound_exchange_follows_syncs_and_keeps_its_plan(ring, transport):
    before, after = halo()
    u, up, stream = twinmem.Array(before.shape, label="u"), twinmem.Stream(), twinmem.Stream()
    with mpi.HaloPlan(ring, CELLS, transport=transport, timeout=60).bind(u.device) as bound:
        for step in range(3):
            u.host[...] = before + step
            u.to_device(up)
            bound.start(stream)
            bound.finish(stream)
            u.to_host(up)
            assert (u.host - step).tolist() == after
        bound.check()
        u.release()
        with pytest.raises(twinmem.InvalidPointer, match="'u' has been released"):
            bound.enqueue(stream)
    with pytest.raises(twinmem.Error, match="closed"):
        bound.start()


@pytest.mark.parametrize("side", ["host", "device"])
def test_an_exchange_keeps_its_place_among_an_arrays_syncs(ring, side):
    before, after = halo()
    u, first, second = twinmem.Array(before.shape), twinmem.Stream(), twinmem.Stream()
    towards, away = (u.to_host, u.to_device) if side == "host" else (u.to_device, u.to_host)
    plan, field = mpi.HaloPlan(ring, CELLS), getattr(u, side)
    with plan.bind(field) as bound:
        for exchange in (bound.enqueue, lambda stream: plan.begin(field, stream=stream).end()):
            u.host[...] = before
            u.to_device()
            towards(first)
            exchange(second)
            away(first)
            u.to_host(second)
            assert u.host.tolist() == after


@pytest.mark.skipif(RANKS == 1, reason="needs a peer to be late")
def test_the_end_of_a_with_block_waits_for_a_late_peer(ring):
    before, after = halo()
    u, stream = twinmem.adopt(before), twinmem.Stream()
    u.to_device()
    with mpi.HaloPlan(ring, CELLS, timeout=60).bind(u.device) as bound:
        time.sleep(2.5 if LAST else 0)
        bound.enqueue(stream)
    u.to_host()
    assert before.tolist() == after


@pytest.mark.skipif(RANKS == 1, reason="needs a peer to differ from")
def test_a_sum_needs_one_order_in_memory():
    with pytest.raises(twinmem.Error, match="different orders"):
        mpi.bind_allreduce(WORLD, np.zeros((2, 3), order="F" if LAST else "C"))
    values = np.asfortranarray([[0, 1, 2], [3, 4, 5]])
    mpi.bind_allreduce(WORLD, values).enqueue()
    assert values[0, 1] == RANKS


def test_the_interior_and_the_shell_tile_the_cells(ring):
    before, after = halo()
    plan, counts = mpi.HaloPlan(ring, CELLS), np.zeros(before.shape)
    with plan.begin(before):
        counts[plan.interior()] += 1
    for box in plan.shell():
        counts[box] += 1
    assert (counts == np.pad(np.ones(CELLS), 1)).all() and before.tolist() == after
    assert plan.explain()
    plan.self_test()


def test_walls_and_reverse_sums():
    ends = (RANK - 1 if RANK > 0 else MPI.PROC_NULL, MPI.PROC_NULL if LAST else RANK + 1)
    plan, u = mpi.HaloPlan(WORLD, [2], neighbours=[ends]), np.array([0.0, 1, 2, 0])
    plan.exchange(mpi.Field(u, boundaries={0: (mpi.Boundary.odd(), mpi.Boundary.constant(9))}))
    assert u.tolist() == [-1 if RANK == 0 else 2, 1, 2, 9 if LAST else 1]
    ones = np.ones(4, np.complex64)
    plan.exchange(ones, operation="reverse sum")
    assert ones[1:3].tolist() == [1 + (RANK > 0), 2 - LAST]


def test_meshes_and_sums(xp):
    shared = xp.ones(2)
    mpi.IndexPlan(WORLD, [0, 1 + RANK]).exchange(shared, operation="shared_sum")
    assert shared.tolist() == [RANKS, 1]
    if RANKS > 1:
        u = np.array([RANK, -1])
        mpi.IndexPlan(WORLD, [RANK, (RANK + 1) % RANKS], owned=1).exchange(u)
        assert u[1] == (RANK + 1) % RANKS
    values = xp.array([RANK, -RANK])
    with mpi.bind_allreduce(WORLD, values, "MAX") as largest:
        largest.enqueue()
    assert values.tolist() == [RANKS - 1, 0]
    assert mpi.report(WORLD)["ranks"] == RANKS and mpi.report_table(WORLD)


SHAPE = (5, 6, 7)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (lambda: np.zeros((5, 6, 8)), "field 0"),
        (lambda: np.zeros(()), "the shape"),
        (lambda: np.broadcast_to(0.0, SHAPE), "field 0 is read-only"),
        (lambda: np.lib.stride_tricks.as_strided(np.zeros(99), SHAPE, (8, 8, 8)), "overlaps itself"),
        (lambda: [np.zeros(SHAPE)] * 2, "field 0 and field 1 overlap"),
        (lambda: np.zeros(SHAPE)[::-1], "backwards"),
        (lambda: np.zeros(SHAPE, object), "Python objects"),
        (lambda: [np.zeros(SHAPE), "u"], "field 1 is a str"),
        (lambda: twinmem.Array(SHAPE), "two sides"),
        (lambda: mpi.Field(np.zeros(SHAPE), centring="corner"), "one of cell"),
        (lambda: mpi.Field(np.zeros(SHAPE), boundaries={0: "even"}), "two of"),
        (lambda: mpi.Field(np.zeros(SHAPE), boundaries=[(mpi.Boundary.even(),) * 2]), "boundaries such as"),
        (lambda: np.zeros(SHAPE + (1,) * 5), "1 to 7 dimensions"),
        (lambda: mpi.Field(np.zeros(SHAPE), dimensions=(0, 1, 2)), "not letters"),
        (lambda: mpi.Field(np.zeros(SHAPE), dimensions="ijk"), "ijk"),
        (lambda: mpi.Field(np.zeros(SHAPE), order="C"), "order has 'C'"),
        (lambda: mpi.Field(np.zeros(SHAPE), order=(0, 0, 1)), "its order"),
    ],
)
def test_one_ranks_bad_field_fails_every_bind(ring, fields, words):
    plan, (before, after) = mpi.HaloPlan(ring, CELLS), halo()
    with pytest.raises(twinmem.Error, match=words):
        plan.bind(fields() if LAST else np.zeros(SHAPE))
    plan.exchange(before)
    assert before.tolist() == after


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda ring: mpi.HaloPlan(ring, (3, 4.5, 5) if LAST else CELLS), "4.5"),
        (lambda ring: mpi.HaloPlan(ring, (3, 4) if LAST else CELLS), "on 3 of"),
        (lambda ring: mpi.HaloPlan(ring, CELLS, transport="fast" if LAST else None), "one of auto"),
        (lambda ring: mpi.HaloPlan(ring, CELLS, timeout=-1 if LAST else None), "positive"),
        (lambda ring: mpi.IndexPlan(ring, [0.5 if LAST else 0]), "ids are integers"),
        (lambda ring: mpi.bind_allreduce(ring, np.zeros(2, "i2" if LAST else "i4")), "dtype int16"),
        (lambda ring: mpi.bind_allreduce(ring, np.zeros(4)[:: 1 + LAST]), "not contiguous"),
        (lambda ring: mpi.HaloPlan(ring, CELLS).bind(np.zeros(SHAPE, "i2"), operation="reverse_sum"), "float"),
        (lambda ring: mpi.HaloPlan(ring, CELLS).bind(np.zeros(SHAPE), axes=3 if LAST else 0), "from 0 to 2"),
        (lambda ring: mpi.HaloPlan(ring, CELLS).bind(np.zeros(SHAPE), axes=[True] if LAST else 0), "numbers of axes"),
    ],
)
def test_one_ranks_bad_argument_fails_every_constructor(ring, make, words):
    with pytest.raises(twinmem.Error, match=words):
        make(ring)


@pytest.mark.skipif(RANKS == 1, reason="needs a peer to wait for")
def test_python_runs_while_an_exchange_waits(ring):
    before, after = halo()
    plan = mpi.HaloPlan(ring, CELLS, timeout=60)
    # The other ranks go on only when a second thread of the first has run.
    second_thread = threading.Timer(0.2 if RANK == 0 else 0, WORLD.Barrier)
    second_thread.start()
    if RANK != 0:
        second_thread.join()
    plan.exchange(before)
    second_thread.join()
    assert before.tolist() == after
