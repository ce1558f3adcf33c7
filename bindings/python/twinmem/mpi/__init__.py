"""Provides halos, reductions, redistribution and migration, for mpi4py communicators and arrays of any library."""

import json
from typing import Any

from mpi4py import MPI

try:
    from twinmem import _mpi
except ImportError as error:
    raise ImportError(
        "twinmem was built without MPI, or cannot load its MPI; install one, and then twinmem again"
    ) from error

from twinmem._mpi import Boundary
from twinmem.mpi._communicators import handle_of
from twinmem.mpi._decompose import arrange_ranks, decompose
from twinmem.mpi._exchanges import BoundExchange, Exchange, bind_allreduce
from twinmem.mpi._fields import Field
from twinmem.mpi._grids import Domain, Patch
from twinmem.mpi._migration import Bounds, Migration, ParticleSpace
from twinmem.mpi._patch_plan import PatchPlan
from twinmem.mpi._plans import HaloPlan, IndexPlan, Plan
from twinmem.mpi._redistribution import Layout, Redistribution
from twinmem.mpi._reductions import Reduction

__all__ = [
    "BoundExchange",
    "Boundary",
    "Bounds",
    "Domain",
    "Exchange",
    "Field",
    "HaloPlan",
    "IndexPlan",
    "Layout",
    "Migration",
    "ParticleSpace",
    "Patch",
    "PatchPlan",
    "Plan",
    "Redistribution",
    "Reduction",
    "arrange_ranks",
    "bind_allreduce",
    "decompose",
    "report",
    "report_table",
    "select_device",
]


def select_device(comm: MPI.Comm) -> int:
    """Assigns the ranks of `comm` on each node to that node's devices in round-robin order.

    The call is collective. It makes this rank's device current, and returns its number.
    """
    return _mpi.select_device(handle_of(comm))


def report(comm: MPI.Comm) -> dict[str, Any]:
    """Combines the reports of all ranks of `comm`, and returns the result on every rank. The call is collective."""
    data: dict[str, Any] = json.loads(_mpi.ranks_report(handle_of(comm), True))
    return data


def report_table(comm: MPI.Comm) -> str:
    """Combines the reports of all ranks of `comm`, and returns text on every rank. The call is collective."""
    return _mpi.ranks_report(handle_of(comm), False)
