"""Defines `PatchPlan`, the halo exchange for a structured grid with any number of patches on each rank."""

from collections.abc import Iterable

from mpi4py import MPI

from twinmem import _mpi
from twinmem.mpi._communicators import collective_arguments, failing_on_every_rank, plan_options, require_count
from twinmem.mpi._grids import Domain, Patch, convert_domain, convert_patches, slices_of
from twinmem.mpi._plans import Plan


class PatchPlan(Plan):
    """Exchanges halos among the patches of `domain` on the ranks of `comm`, of which this rank has `patches`.

    Patches must not overlap, and need not cover the domain. A ghost that lies over any patch gets that patch's value.
    A field is a `Field` with a list of arrays, one for each patch; on a rank with one patch, its array will do.
    `transport` is "auto", "staged", "direct", "ipc" or "nccl", and defaults to the setting. An exchange fails after
    waiting `timeout` seconds for a peer, and by default waits for ever.

    The call is collective. It raises `Error` on every rank if any rank has a bad argument. So does the first exchange
    after the plan has been made or rebuilt.
    """

    _native: _mpi.PatchPlan

    def __init__(
        self,
        comm: MPI.Comm,
        domain: Domain,
        patches: Patch | Iterable[Patch],
        *,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        with collective_arguments(comm, "PatchPlan") as handle:
            self._axes, whole = convert_domain(domain)
            mine, options = convert_patches(patches, self._axes), plan_options(transport, timeout)
        self._native = _mpi.PatchPlan(handle, whole, mine, options)

    def rebuild(self, patches: Patch | Iterable[Patch]) -> None:
        """Rebuilds the plan for this rank's new `patches` in the same domain, and keeps its buffers.

        The call is collective, and no exchange may be in flight. Bound exchanges must then be bound again. If the call
        fails, it raises `Error` on every rank and leaves the plan unchanged.
        """
        with failing_on_every_rank(self._native, "PatchPlan"):
            mine = convert_patches(patches, self._axes)
        self._native.rebuild(mine)

    def interior(self, patch: int, depth: int | None = None) -> tuple[slice, ...]:
        """Returns the cells that a stencil of radius `depth` can update before an exchange ends, as an index.

        `patch` is the number of one of this rank's patches. By default `depth` covers every ghost layer.
        """
        return slices_of(self._native.interior(require_count("patch", patch), depth), self._axes)

    def shell(self, patch: int, depth: int | None = None) -> list[tuple[slice, ...]]:
        """Returns the cells of `patch` outside its interior for `depth`, as indices of boxes that do not overlap."""
        return [slices_of(box, self._axes) for box in self._native.shell(require_count("patch", patch), depth)]

    def self_test(self) -> None:
        """Exchanges ids on the device, and raises `Error` on every rank if a ghost is wrong. The call is collective."""
        self._native.self_test()
