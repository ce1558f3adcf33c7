"""Cuts a domain into one patch for each rank."""

from collections.abc import Sequence
from typing import SupportsIndex

from mpi4py import MPI

from twinmem import _mpi
from twinmem.mpi._communicators import handle_of, require_int32
from twinmem.mpi._grids import Domain, Patch, convert_domain, integers_of


def arrange_ranks(
    count: SupportsIndex, domain: Domain, ranks: Sequence[SupportsIndex] | None = None
) -> tuple[int, ...]:
    """Returns the number of ranks along each axis of `domain`, for `count` ranks in all, as `Create_cart` takes them.

    The entries of `ranks` that are not zero are kept. twinmem chooses the others so that the fewest ranks are empty,
    and then so that the largest patch with its ghosts is smallest. Raises `Error` if there is no such arrangement.
    """
    axes, whole = convert_domain(domain)
    fixed = integers_of("ranks", 0 if ranks is None else ranks, axes)
    return tuple(_mpi.arrange_ranks(require_int32("count", count), whole, fixed)[:axes])


def decompose(comm: MPI.Comm, domain: Domain, ranks: Sequence[SupportsIndex] | None = None) -> Patch:
    """Returns this rank's share of `domain`, with the ranks of `comm` arranged as `arrange_ranks` does for `ranks`.

    Along an axis, the shares differ by at most one cell, and may be empty. Ranks are placed as `Create_cart` places
    them without reordering. The call sends no message, so give every rank the same arguments. Raises `Error` if the
    domain is invalid, or if the ranks cannot be arranged as asked.
    """
    axes, whole = convert_domain(domain)
    first, cells = _mpi.decompose(handle_of(comm), whole, integers_of("ranks", 0 if ranks is None else ranks, axes))
    return Patch(tuple(first[:axes]), tuple(cells[:axes]))
