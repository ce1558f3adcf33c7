"""Redistributions give the cells of one undivided array. Run these under mpirun, on 1 to 4 ranks."""

import gc
import weakref

import numpy as np
import pytest
from undivided import LAST, RANK, RANKS, WORLD, converter, cut, lists, piece, tiles

import twinmem
from twinmem import mpi

DOMAIN = mpi.Domain((6, 5, 2), periodic=(True, False, False))
WHOLE = np.arange(60, dtype="f4").reshape(DOMAIN.cells)
EVERYTHING = mpi.Patch((0, 0, 0), DOMAIN.cells)
MINE = mpi.decompose(WORLD, DOMAIN, (0, 1, 1))


def only_on(rank, patches=EVERYTHING):
    return mpi.Layout(patches if rank == RANK else [])


@pytest.mark.parametrize("library", ["numpy", "xp", "twinmem", "torch", "jax"])
def test_any_librarys_patches_reach_other_patches_on_either_side(xp, library):
    old, new, ghost = tiles(DOMAIN.cells, 0), tiles(DOMAIN.cells, 1, ranks=max(RANKS - 1, 1)), (1, 0, 2)
    wholes, convert = [WHOLE, np.stack([WHOLE, -WHOLE], -1).astype("i4")], converter(library, xp)
    sources = [[convert(array) for array in cut(whole, old, 1, -2)] for whole in wholes]
    targets = [
        [on.asarray(array) for array in cut(0 * whole, new, ghost)] for on, whole in zip((np, xp), wholes, strict=True)
    ]
    redistribution = mpi.Redistribution(WORLD, DOMAIN, mpi.Layout(old, 1), mpi.Layout(new, ghost), timeout=60)
    redistribution.copy(sources, [mpi.Field(arrays) for arrays in targets], stream=twinmem.Stream())
    assert [lists(arrays) for arrays in targets] == [lists(cut(whole, new, ghost)) for whole in wholes]
    assert "rank" in redistribution.explain()


@pytest.mark.parametrize("naming", [{"dimensions": "zxy"}, {"order": (1, 0, 2)}])
def test_a_transpose_of_complex_pencils_of_which_some_are_empty(xp, naming):
    waves, pencil = WHOLE * (1 - 2j), mpi.decompose(WORLD, DOMAIN, (1, 1, 0))
    target = xp.zeros(waves[pencil.slices].transpose(2, 0, 1).shape, waves.dtype)
    transpose = mpi.Redistribution(WORLD, DOMAIN, mpi.Layout(MINE), mpi.Layout(pencil))
    transpose.copy(xp.asarray(waves[MINE.slices]), mpi.Field(target, **naming))
    assert target.tolist() == waves[pencil.slices].transpose(2, 0, 1).tolist()


def test_a_read_only_array_goes_to_every_rank_across_a_periodic_edge():
    source, across = np.frombuffer(WHOLE.tobytes(), "f4").reshape(WHOLE.shape), mpi.Patch((4, 1, 0), (4, 3, 2))
    target = np.zeros(across.cells, "f4", order="F")
    mpi.Redistribution(WORLD, DOMAIN, only_on(0), mpi.Layout(across)).copy(source if RANK == 0 else None, target)
    assert (target == piece(WHOLE, across)).all()


def test_ranks_with_no_patches_take_part_and_uncovered_cells_are_left():
    half, (u, v) = mpi.Patch((0, 0, 0), (3, 5, 2)), np.full((2, *WHOLE.shape), -1, "f4")
    redistribution = mpi.Redistribution(WORLD, DOMAIN, only_on(0, half), only_on(RANKS - 1))
    redistribution.copy([WHOLE[:3], -WHOLE[:3]] if RANK == 0 else [None] * 2, [u, v] if LAST else None)
    assert not LAST or ((u[:3] == WHOLE[:3]).all() and (v[:3] == -WHOLE[:3]).all() and (u[3:] == -1).all())


@pytest.mark.parametrize("in_a_graph", [False, True])
def test_a_bound_gather_downloads_while_the_source_changes(two_sides, in_a_graph):
    u, output, stream, side = (
        twinmem.Array(MINE.cells, "f4"),
        twinmem.Array(WHOLE.shape, "f4"),
        twinmem.Stream(),
        twinmem.Stream(),
    )
    gather = mpi.Redistribution(WORLD, DOMAIN, mpi.Layout(MINE), only_on(0)).bind(u.device, output.host)

    def step():
        started, finished = twinmem.Event(), twinmem.Event()
        gather.start(stream)
        started.record(stream)
        started.order(side)
        gather.finish(side)
        u.to_device(stream)
        finished.record(side)
        finished.order(stream)

    u.host[...] = WHOLE[MINE.slices]
    u.to_device()
    graph = twinmem.Graph(stream, step) if in_a_graph else None
    for shift in range(3):
        u.host[...] = WHOLE[MINE.slices] + shift + 1
        graph.launch(stream) if graph else step()
        assert RANK != 0 or (output.host == WHOLE + shift).all()
    gather.close()


def test_queued_copies_keep_their_arrays(xp):
    source, target, stream = xp.array(WHOLE[MINE.slices]), xp.zeros(WHOLE.shape, "f4"), twinmem.Stream()
    kept = weakref.ref(source)
    bound = mpi.Redistribution(WORLD, DOMAIN, mpi.Layout(MINE), mpi.Layout(EVERYTHING)).bind(source, target)
    del source
    gc.collect()
    assert kept() is not None
    twinmem.synchronize()
    bound.enqueue(stream)
    del bound
    stream.wait()
    gc.collect()
    assert target.tolist() == WHOLE.tolist() and kept() is None


@pytest.mark.parametrize(
    ("source", "target", "words"),
    [
        (MINE, mpi.Layout(MINE), "the source is a Patch, not a `Layout`"),
        (mpi.Layout(MINE), mpi.Layout([MINE, None]), "target patch 1 is a NoneType"),
        (mpi.Layout(MINE), mpi.Layout(MINE, (1, 1)), "`ghost` of the target"),
        (mpi.Layout([MINE, MINE]), mpi.Layout(MINE), "overlap"),
        (mpi.Layout(MINE), mpi.Layout(mpi.Patch((0, 4, 0), (1, 2, 1))), "domain"),
    ],
)
def test_one_ranks_bad_layout_fails_every_rank(source, target, words):
    with pytest.raises(twinmem.Error, match=words):
        mpi.Redistribution(WORLD, DOMAIN, *((source, target) if LAST else [mpi.Layout(MINE)] * 2))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda u, v: (None, v), "source 0 is a NoneType"),
        (lambda u, v: ([u, u], v), "2 source"),
        (lambda u, v: (u, np.broadcast_to(v, v.shape)), "target 0 is read-only"),
        (lambda u, v: (u, v[:, 1:]), "target 0"),
        (lambda u, v: (u.astype("i4"), v), "int32"),
        (lambda u, v: (v[MINE.slices], v), "overlap"),
    ],
)
def test_one_ranks_bad_arrays_fail_every_rank_and_change_nothing(spoil, words):
    redistribution = mpi.Redistribution(WORLD, DOMAIN, mpi.Layout(MINE), mpi.Layout(EVERYTHING), timeout=60)
    u, v = WHOLE[MINE.slices], np.zeros_like(WHOLE)
    for call in (redistribution.copy, redistribution.bind):
        with pytest.raises(twinmem.Error, match=words):
            call(*(spoil(u, v) if LAST else (u, v)))
    assert not v.any()
    redistribution.copy(u, v)
    assert (v == WHOLE).all()


def test_a_mistake_on_a_rank_with_no_patches_fails_every_rank():
    redistribution = mpi.Redistribution(WORLD, DOMAIN, only_on(0), only_on(0), timeout=60)
    with pytest.raises(twinmem.Error, match="not a stream"):
        redistribution.copy(WHOLE, np.zeros_like(WHOLE), stream="mine" if LAST else None)
