"""Run these under mpirun, on any number of ranks."""

import numpy as np
import pytest
from undivided import LAST, RANK, RANKS, WORLD

import twinmem
from twinmem import mpi

COUNT = 40
ROOM = COUNT * RANKS
IDS = np.arange(ROOM)
MINE = slice(COUNT * RANK, COUNT * (RANK + 1))
SPACE = mpi.ParticleSpace(mpi.Bounds((0, 0), (RANKS, 1)), periodic=(True, False), drops_strays=True)
BOX = mpi.Bounds((RANK, 0), (RANK + 1, 1))


def with_room(values):
    """Returns this rank's entries of an undivided array, followed by room for all the others."""
    return np.pad(values[MINE], [(0, ROOM - COUNT)] + [(0, 0)] * (values.ndim - 1))


@pytest.mark.parametrize("form", ["list", "int64", "read-only", "device"])
def test_entries_go_to_their_ranks_or_are_dropped(xp, form):
    goals = np.random.default_rng(0).integers(-1, RANKS, ROOM)
    ranks, count = {
        "list": (goals[MINE].tolist(), None),
        "int64": (np.repeat(goals[MINE], 2)[::2], None),
        "read-only": (np.frombuffer(with_room(goals).astype("i4").tobytes(), "i4"), COUNT),
        "device": (xp.asarray(goals[MINE], "i4"), None),
    }[form]
    migration, stream = mpi.Migration(WORLD, timeout=60), twinmem.Stream()
    ids, pairs = twinmem.adopt(with_room(IDS)), xp.asarray(with_room(np.stack([IDS, -IDS], -1)))
    names = with_room(IDS).astype("U3")
    ids.to_device(twinmem.Stream())
    after = migration.prepare(ranks, count, stream=stream)
    migration.move([ids.device, pairs], stream=stream)
    migration.move(names)
    ids.to_host()
    arrived = ids.host[:after].tolist()
    assert sorted(arrived) == IDS[goals == RANK].tolist()
    assert pairs[:after].tolist() == [[i, -i] for i in arrived] and names[:after].tolist() == list(map(str, arrived))
    assert RANKS == 1 or "rank" in migration.explain()


@pytest.mark.parametrize("form", ["rows", "columns", "an array for each axis"])
def test_particles_go_to_the_box_that_holds_them(xp, form):
    everyone = (np.random.default_rng(1).integers(-8, 24, (ROOM, 2)) + 0.5) / 16 * (RANKS, 1)
    positions, ids = xp.asarray(with_room(everyone), "f4" if form == "rows" else "f8"), xp.asarray(with_room(IDS))
    fields = {
        "rows": [positions],
        "columns": [mpi.Field(positions.T, component_axis="first")],
        "an array for each axis": [positions[:, 0], positions[:, 1]],
    }[form]
    migration = mpi.Migration(WORLD)
    migration.set_boxes(SPACE, BOX if form == "rows" else [BOX])
    after = migration.prepare_positions(fields, COUNT)
    migration.move([*fields, ids])
    everyone[:, 0] %= RANKS
    arrived = ids[:after].tolist()
    assert sorted(arrived) == IDS[(np.floor(everyone) == (RANK, 0)).all(axis=1)].tolist()
    assert positions[:after].tolist() == everyone[arrived].tolist()


def test_a_rank_may_have_no_entries_and_no_boxes():
    migration, x = mpi.Migration(WORLD), np.full(RANKS, 0.5)
    assert migration.prepare([]) == 0
    migration.set_boxes(mpi.ParticleSpace(mpi.Bounds([0], [1])), [mpi.Bounds([0], [1])] * LAST)
    assert migration.prepare_positions(x, 1) == RANKS * LAST


@pytest.mark.parametrize(
    ("method", "good", "bad", "words"),
    [
        ("prepare", ([0],), ([0.5],), "takes integers"),
        ("prepare", ([0],), ([2**32],), "4294967296"),
        ("prepare", ([0],), ([RANKS],), f"not one of {RANKS} ranks"),
        ("prepare", ([0],), ([0], 2), "needs 2"),
        ("prepare", ([0],), ([0], -1), "count is -1"),
        ("prepare", ([0],), ([[0]],), "one dimension"),
        ("prepare", ([0],), (np.zeros(1, "f4"),), "float32, not int32"),
        ("prepare_positions", (np.zeros((1, 2)), 1), (np.zeros((1, 2)), 2), "needs 2"),
        ("prepare_positions", (np.zeros((1, 2)), 1), (np.zeros((1, 2)), 0.5), "count has 0.5"),
        ("prepare_positions", (np.zeros((1, 2)), 1), (np.full((1, 2), np.nan), 1), "NaN"),
        ("set_boxes", (SPACE, BOX), (BOX, BOX), "not a `ParticleSpace`"),
        ("set_boxes", (SPACE, BOX), (SPACE, [mpi.Bounds([0], [1])]), "`lower` of box 0"),
        ("set_boxes", (SPACE, BOX), (SPACE, mpi.Bounds((0, "a"), (1, 1))), "takes numbers"),
        ("move", (np.zeros(2),), (np.zeros(0),), "needs 1"),
        ("move", (np.zeros(2),), (np.broadcast_to(0.0, 2),), "read-only"),
    ],
)
def test_one_ranks_bad_argument_fails_every_rank(method, good, bad, words):
    migration, ids = mpi.Migration(WORLD, timeout=60), np.array([RANK])
    migration.set_boxes(SPACE, BOX)
    migration.prepare([RANK])
    with pytest.raises(twinmem.Error, match=words):
        getattr(migration, method)(*(bad if LAST else good))
    migration.prepare([(RANK + 1) % RANKS])
    migration.move(ids)
    assert ids[0] == (RANK - 1) % RANKS


def test_a_failed_prepare_leaves_nothing_to_move():
    migration = mpi.Migration(WORLD)
    migration.prepare([RANK])
    with pytest.raises(twinmem.Error, match="not a stream"):
        migration.prepare([RANK], stream="mine" if LAST else None)
    with pytest.raises(twinmem.Error, match="needs a prepare"):
        migration.move(np.zeros(1))
    with pytest.raises(twinmem.Error, match="one of auto"):
        mpi.Migration(WORLD, transport="fast" if LAST else None)
