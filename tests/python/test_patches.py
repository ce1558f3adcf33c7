"""Plans with any number of patches on each rank. Run these under mpirun, on 1 to 4 ranks."""

import gc
import weakref

import numpy as np
import pytest
from undivided import LAST, RANK, RANKS, WORLD, cut, lists, piece, tiles

import twinmem
from twinmem import mpi

DOMAIN = mpi.Domain((7, 6), ghost=(2, 1), periodic=True)
WHOLE = np.arange(42.0).reshape(7, 6)


def halos(patches, whole=WHOLE):
    """Returns the patches' arrays before an exchange, and their values after it."""
    after = [piece(whole, patch, DOMAIN.ghost) for patch in patches]
    return cut(whole, patches, DOMAIN.ghost), lists(after)


@pytest.mark.parametrize("seed", range(3))
def test_ghosts_arrive_before_and_after_a_rebuild(xp, seed):
    plan = mpi.PatchPlan(WORLD, DOMAIN, [])
    for patches in (tiles(DOMAIN.cells, seed), tiles(DOMAIN.cells, seed + 10, ranks=1)):
        plan.rebuild(patches)
        plan.self_test()
        (u, after), (v, after_v) = halos(patches), halos(patches, np.stack([WHOLE, -WHOLE], -1).astype("i4"))
        u = [xp.asarray(array) for array in u]
        plan.exchange([mpi.Field(u), v], stream=twinmem.Stream())
        assert lists(u) == after and lists(v) == after_v


def test_interiors_and_shells_tile_the_patches():
    patches = tiles(DOMAIN.cells, 0)
    plan, (u, after) = mpi.PatchPlan(WORLD, DOMAIN, iter(patches)), halos(patches)
    with plan.begin(mpi.Field(u)):
        for number, patch in enumerate(patches):
            counts = np.zeros(u[number].shape)
            for box in (plan.interior(number, 1), *plan.shell(number, 1)):
                counts[box] += 1
            assert (counts == np.pad(np.ones(patch.cells), [(2, 2), (1, 1)])).all()
    assert lists(u) == after
    with pytest.raises(twinmem.Error, match="patch"):
        plan.interior(len(patches))
    with pytest.raises(ValueError, match="patch is -1"):
        plan.shell(-1)


def test_walls_and_reverse_sums_with_ranks_that_have_no_patch():
    patches = [mpi.Patch([0], [2]), mpi.Patch([2], [1])] if LAST else []
    plan, u = mpi.PatchPlan(WORLD, mpi.Domain([3]), patches), [np.array([0, 1, 2, 0]), np.array([0, 3, 0])] * LAST
    field = mpi.Field(u, boundaries={0: (mpi.Boundary.odd(), mpi.Boundary.constant(9))})
    plan.exchange(field)
    assert lists(u) == [[-1, 1, 2, 3], [2, 3, 9]] * LAST
    plan.bind(field, operation="reverse_sum").enqueue()
    assert lists(u) == [[-1, 1, 4, 3], [2, 6, 9]] * LAST


def test_a_graph_runs_and_keeps_a_bound_exchange():
    patches, stream = tiles(DOMAIN.cells, 1), twinmem.Stream()
    before, after = halos(patches)
    arrays = [twinmem.Array(array.shape) for array in before]
    halo = [mpi.PatchPlan(WORLD, DOMAIN, patches).bind(mpi.Field([u.device for u in arrays]))]

    def step():
        for u in arrays:
            u.to_device(stream)
        halo[0].enqueue(stream)
        for u in arrays:
            u.to_host(stream)

    graph, bound = twinmem.Graph(stream, step), weakref.ref(halo[0])
    if twinmem.backend() != "cpu":
        halo.clear()
    for shift in range(3):
        for u, values in zip(arrays, before, strict=True):
            u.host[...] = values + shift
        graph.launch(stream)
        assert lists(u.host - shift for u in arrays) == after
    bound().close()
    with pytest.raises(twinmem.Error, match="closed|destroyed"):
        graph.launch(stream)


def test_a_dropped_graph_keeps_its_arrays_until_its_rounds_have_finished():
    patches, stream = tiles(DOMAIN.cells, 2), twinmem.Stream()
    u, after = halos(patches)
    halo = mpi.PatchPlan(WORLD, DOMAIN, patches).bind(mpi.Field(u))
    graph = twinmem.Graph(stream, lambda halo=halo: halo.enqueue(stream))
    is_late = LAST and twinmem.backend() != "cpu"
    if is_late:
        WORLD.Barrier()
    graph.launch(stream)
    bound = weakref.ref(halo)
    del graph, halo
    gc.collect()
    if not is_late:
        was_kept = bound() is not None
        WORLD.Barrier()
        assert was_kept or twinmem.backend() == "cpu"
    stream.wait()
    gc.collect()
    assert lists(u) == after and bound() is None


@pytest.mark.parametrize("ranks", [None, (1, 0), (RANKS, 1)])
def test_a_decomposition_covers_the_domain_and_suits_a_cartesian_communicator(ranks):
    mine, counts = mpi.decompose(WORLD, DOMAIN, ranks), np.zeros(DOMAIN.cells)
    counts[mine.slices] += 1
    assert (WORLD.allreduce(counts) == 1).all() and np.ptp(WORLD.allgather(mine.cells), axis=0).max() <= 1
    cartesian = WORLD.Create_cart(mpi.arrange_ranks(RANKS, DOMAIN, ranks), [True, True], reorder=False)
    u, after = halos([mine])
    mpi.HaloPlan(cartesian, mine.cells, DOMAIN.ghost).exchange(u)
    assert lists(u) == after


def test_ranks_are_arranged_as_asked_or_refused():
    cube = mpi.Domain((64, 64, 64))
    assert mpi.arrange_ranks(8, cube) == (2, 2, 2) and mpi.arrange_ranks(16, cube, (1, 0, 0)) == (1, 4, 4)
    with pytest.raises(twinmem.Error, match="cannot be arranged"):
        mpi.decompose(WORLD, cube, (RANKS + 1, 0, 0))
    with pytest.raises(ValueError, match="each of 3 axes"):
        mpi.arrange_ranks(8, cube, (2, 4))


MINE = mpi.Patch((RANK, 0), (1, 6))


@pytest.mark.parametrize(
    ("domain", "patches", "words"),
    [
        ((7, 6), MINE, "not a `Domain`"),
        (mpi.Domain((7, 6, 1, 1)), MINE, "1 to 3 axes"),
        (mpi.Domain((7, 6), (1, 1, 1)), MINE, "each of 2 axes"),
        (mpi.Domain((7, 6), periodic="no"), MINE, "True or False"),
        (DOMAIN, None, "not a `Patch`"),
        (DOMAIN, [mpi.Patch((0, 0.5), (1, 1))], "`first` of patch 0 has 0.5"),
        (DOMAIN, [MINE, MINE], "overlap"),
    ],
)
def test_one_ranks_bad_geometry_fails_every_rank(domain, patches, words):
    with pytest.raises(twinmem.Error, match=words):
        mpi.PatchPlan(WORLD, *((domain, patches) if LAST else (DOMAIN, MINE)))
    if domain is DOMAIN:
        plan = mpi.PatchPlan(WORLD, DOMAIN, MINE)
        with pytest.raises(twinmem.Error, match=words):
            plan.rebuild(patches if LAST else [])
        (u,), _ = halos([MINE])
        plan.exchange(u)
        assert u[2].tolist() == np.pad(WHOLE[RANK], 1, "wrap").tolist()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda a, b: [a], "1 array"),
        (lambda a, b: [a, b.astype("f4")], "patch 1 of field 0 has the dtype float32"),
        (lambda a, b: [a, a], "patch 0 of field 0 and patch 1 of field 0 overlap"),
        (lambda a, b: [a, b[1:]], "for patch 1"),
        (lambda a, b: [a, None], "patch 1 of field 0 is a NoneType"),
    ],
)
def test_one_ranks_bad_arrays_fail_every_first_exchange(spoil, words):
    patches = [mpi.Patch((RANK, first), (1, 3)) for first in (0, 3)]
    plan, (u, _) = mpi.PatchPlan(WORLD, DOMAIN, patches), halos(patches)
    with pytest.raises(twinmem.Error, match=words):
        plan.exchange(mpi.Field(spoil(*u) if LAST else u))
