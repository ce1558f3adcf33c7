"""Cuts one undivided NumPy array into the ranks' patches, for the tests that run under mpirun."""

import functools
import itertools

import numpy as np
import pytest
from mpi4py import MPI

import twinmem
from twinmem import mpi

WORLD = MPI.COMM_WORLD
RANK, RANKS = WORLD.rank, WORLD.size
LAST = RANK == RANKS - 1
mpi.select_device(WORLD)


def tiles(cells, seed, ranks=RANKS):
    """Cuts each axis in two at random, deals the patches to the first `ranks` ranks, and returns this rank's."""
    random = np.random.default_rng(seed)
    halves = [[(0, at), (at, count - at)] for count in cells for at in [int(random.integers(1, count))]]
    patches = [mpi.Patch(*zip(*parts, strict=True)) for parts in itertools.product(*halves)]
    owners = random.permutation(len(patches)) % ranks
    return [patch for patch, owner in zip(patches, owners, strict=True) if owner == RANK]


def piece(whole, patch, ghost=0):
    """Returns a patch's cells and ghosts, as they are in a periodic domain."""
    layers = np.broadcast_to(ghost, len(patch.cells))
    indices = [np.arange(-layers[i], patch.cells[i] + layers[i]) + patch.first[i] for i in range(len(layers))]
    return whole[np.ix_(*(index % count for index, count in zip(indices, whole.shape, strict=False)))]


def cut(whole, patches, ghost=0, fill=-1):
    """Returns an array for each patch, which has the patch's cells, and `fill` in its ghosts."""
    arrays = []
    for patch in patches:
        layers = [*np.broadcast_to(ghost, len(patch.cells)), *[0] * (whole.ndim - len(patch.cells))]
        arrays.append(np.pad(piece(whole, patch), [(count, count) for count in layers], constant_values=fill))
    return arrays


def converter(library, xp):
    """Returns a function that copies a NumPy array into `library`, which is on twinmem's device unless it is NumPy."""
    if library == "twinmem":

        def upload(values):
            array = twinmem.Array(values.shape, values.dtype)
            array.host[...] = values
            array.to_device(twinmem.Stream())
            return array.device

        return upload
    if library == "torch":
        device = "cuda" if twinmem.backend() == "cuda" else "cpu"
        return functools.partial(pytest.importorskip("torch").tensor, device=device)
    if library == "jax":
        return pytest.importorskip("jax").device_put if RANKS == 1 else pytest.skip("JAX is slow to import")
    return {"numpy": np, "xp": xp}[library].array


def lists(arrays):
    return [array.tolist() for array in arrays]
