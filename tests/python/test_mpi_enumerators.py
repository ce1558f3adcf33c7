"""Every member of the MPI enumerations reaches the library with its own meaning. Run these on two ranks of sim."""

import numpy as np
import pytest
from mpi4py import MPI

import twinmem
from twinmem import _mpi, mpi

WORLD = MPI.COMM_WORLD


def periodic(cells):
    return mpi.HaloPlan(MPI.COMM_SELF, cells, neighbours=[(0, 0)] * len(cells))


@pytest.mark.parametrize("centring", _mpi.Centring.__members__)
def test_centrings(centring):
    """The exchange refuses an array whose shape does not suit the centring."""
    staggered = {
        "cell": "", "face_x": "x", "face_y": "y", "face_z": "z",
        "edge_x": "yz", "edge_y": "xz", "edge_z": "xy", "vertex": "xyz",
    }[centring]  # fmt: skip
    periodic([1, 1, 1]).exchange(mpi.Field(np.zeros([3 + (axis in staggered) for axis in "xyz"]), centring=centring))


@pytest.mark.parametrize("axis", _mpi.ComponentAxis.__members__)
def test_component_axes(axis):
    values = np.arange(16).reshape(4, 4)
    periodic([2]).exchange(mpi.Field(values, component_axis=axis))
    assert values[0, 0] == {"first": 2, "last": 8}[axis]


@pytest.mark.parametrize("operation", _mpi.Operation.__members__)
def test_operations(operation):
    values = np.array([5, 1, 7, 3])
    plan = mpi.IndexPlan(WORLD, [0, 1, 2, 3]) if operation == "shared_sum" else periodic([2])
    plan.exchange(values, operation=operation)
    expected = {
        "forward": [7, 1, 7, 1],
        "reverse_sum": [5, 4, 12, 3],
        "reverse_min": [5, 1, 5, 3],
        "reverse_max": [5, 3, 7, 3],
        "shared_sum": [10, 2, 14, 6],
    }
    assert values.tolist() == expected[operation]


@pytest.mark.parametrize("scalar", _mpi.Scalar.__members__)
@pytest.mark.parametrize("reduce", _mpi.Reduce.__members__)
def test_scalars_and_reductions(scalar, reduce):
    if scalar == "opaque":
        with pytest.raises(twinmem.Error, match="V2"):
            mpi.bind_allreduce(WORLD, np.zeros(1, "V2"), reduce)
        return
    of_ranks = np.array([[-1, 5], [3, 6]]).astype(scalar)
    values = of_ranks[WORLD.rank].copy()
    with mpi.bind_allreduce(WORLD, values, reduce) as bound:
        bound.enqueue()
    assert values.tolist() == getattr(of_ranks, reduce)(axis=0).astype(scalar).tolist()


@pytest.mark.parametrize("transport", _mpi.Transport.__members__)
def test_transports(transport):
    """A transport that this MPI or this build lacks is named in the error."""
    try:
        text = mpi.HaloPlan(WORLD, [2], neighbours=[(1 - WORLD.rank,) * 2], transport=transport).explain()
    except twinmem.Error as error:
        text = str(error)
    assert {"auto": ": ipc", "staged": ": staged", "direct": "direct", "ipc": ": ipc", "nccl": "nccl"}[
        transport
    ] in text
