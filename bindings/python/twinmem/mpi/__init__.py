"""Halo exchange and sums on a stream, for mpi4py communicators and any library's arrays."""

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
from twinmem.mpi._exchanges import BoundExchange, Exchange, bind_allreduce
from twinmem.mpi._fields import Field
from twinmem.mpi._plans import HaloPlan, IndexPlan, Plan

__all__ = [
    "BoundExchange",
    "Boundary",
    "Exchange",
    "Field",
    "HaloPlan",
    "IndexPlan",
    "Plan",
    "bind_allreduce",
    "report",
    "report_table",
    "select_device",
]


def select_device(comm: MPI.Comm) -> int:
    """Deals the ranks of each node to its devices in turn, and makes this rank's current. Collective."""
    return _mpi.select_device(handle_of(comm))


def report(comm: MPI.Comm) -> dict[str, Any]:
    """Every rank's report in one, which every rank gets. Collective."""
    data: dict[str, Any] = json.loads(_mpi.ranks_report(handle_of(comm), True))
    return data


def report_table(comm: MPI.Comm) -> str:
    """As `report`, as text. Collective."""
    return _mpi.ranks_report(handle_of(comm), False)
