"""Defines `Redistribution`, which copies fields between two decompositions of one domain."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple, SupportsIndex

from mpi4py import MPI

from twinmem import _mpi
from twinmem._core import Stream
from twinmem._operands import Operand, wait_for_producers
from twinmem._streams import StreamLike, as_stream
from twinmem.mpi._communicators import collective_arguments, failed_field, plan_options
from twinmem.mpi._exchanges import BoundExchange, plain_access_to
from twinmem.mpi._fields import convert_field, listed
from twinmem.mpi._grids import Domain, Patch, convert_domain, convert_patches, integers_of


@dataclasses.dataclass(frozen=True)
class Layout:
    """Describes this rank's part of one decomposition, which is one `Patch` or any number of `patches`.

    `ghost` is the number of ghost layers that the array of each patch has, for each axis or for all.
    """

    patches: Patch | Iterable[Patch] = ()
    ghost: SupportsIndex | Sequence[SupportsIndex] = 0


def _convert_layout(end: str, layout: Layout, axes: int) -> tuple[bool, _mpi.Layout]:
    """Returns whether this rank has patches at that end, and the layout."""
    if not isinstance(layout, Layout):
        raise TypeError(f"twinmem: the {end} is a {type(layout).__name__}, not a `Layout`")
    patches = convert_patches(layout.patches, axes, f"{end} patch")
    return bool(patches), _mpi.Layout(patches, integers_of(f"`ghost` of the {end}", layout.ghost, axes))


def _convert_end(end: str, fields: Sequence[object], writes: bool) -> tuple[list[Operand], list[_mpi.Field]]:
    pairs = [convert_field(f"{end} {position}", field, writes=writes) for position, field in enumerate(fields)]
    return [operand for operands, _ in pairs for operand in operands], [native for _, native in pairs]


class _Call(NamedTuple):
    copies: list[_mpi.FieldCopy]
    sources: list[Operand]
    targets: list[Operand]
    stream: Stream | None


class Redistribution:
    """Copies cells of `domain` from one set of patches to another, as in a transpose, a gather, a scatter or a restart.

    `source` and `target` are this rank's `Layout` at the two ends, among the ranks of `comm`. Source patches must not
    overlap, but target patches may. A patch may reach across a periodic edge. The domain's ghosts are ignored. A target
    cell that no source covers is left alone, and ghosts are neither read nor written.

    `transport` is "auto", "staged", "direct", "ipc" or "nccl", and defaults to the setting. A copy fails after waiting
    `timeout` seconds for a peer, and by default waits for ever. One thread uses a redistribution at a time.

    All calls but `explain` are collective. A bad argument on any rank raises `Error` on every rank, and leaves the
    arrays unchanged.
    """

    def __init__(
        self,
        comm: MPI.Comm,
        domain: Domain,
        source: Layout,
        target: Layout,
        *,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        with collective_arguments(comm, "Redistribution") as handle:
            axes, whole = convert_domain(domain)
            self._has_sources, first = _convert_layout("source", source, axes)
            self._has_targets, second = _convert_layout("target", target, axes)
            options = plan_options(transport, timeout)
        self._native = _mpi.Redistribution(handle, whole, first, second, options)

    def copy(self, sources: object, targets: object, *, stream: StreamLike = None) -> None:
        """Copies each of `sources` to the same one of `targets`, after earlier work on `stream`.

        Each is a field as an exchange takes it, or a list of fields. An end with several patches takes a `Field` with a
        list of arrays. An end at which this rank has no patches is ignored, and may be `None`; with no patches at
        either end, pass a list that has a `None` for each field.

        The two ends need the same dtype, components and centring, and may differ in library, side, strides and the
        order of their axes. A source may be read-only. A target may not overlap a source or another target in memory.

        The call blocks for the other ranks, and puts the unpacking on the stream. With no stream, or with arrays on the
        host, it is complete on return.
        """
        call = self._convert_call(sources, targets, stream)
        with plain_access_to(call.sources + call.targets, call.stream):
            self._native.copy(call.copies, call.stream)

    def bind(self, sources: object, targets: object) -> BoundExchange:
        """Returns an exchange whose rounds copy these `sources` to these `targets`, which are as in `copy`.

        Only its `start` reads the sources. So a `finish` on another stream can download the targets, while the first
        stream goes on to change the sources.
        """
        call = self._convert_call(sources, targets, None)
        return BoundExchange(self._native.bind(call.copies), call.targets, self, call.sources)

    def explain(self) -> str:
        """Returns a line for each peer, which names the transport that carries device fields to it, and the reason."""
        return self._native.explain()

    def _convert_call(self, sources: object, targets: object, stream: StreamLike) -> _Call:
        """Converts a call's arguments. An error becomes a failed field, so that it reaches every rank."""
        try:
            read, first = _convert_end("source", listed(sources) if self._has_sources else (), writes=False)
            written, second = _convert_end("target", listed(targets) if self._has_targets else (), writes=True)
            if self._has_sources and self._has_targets and len(first) != len(second):
                raise ValueError(
                    f"there are {len(first)} source(s), but {len(second)} target(s); "
                    "the arrays of several patches go in one `Field`"
                )
            if self._has_sources or self._has_targets:
                ignored = [_mpi.Field()] * len(first or second)
            else:
                ignored = [_mpi.Field()] * max(len(listed(sources)), len(listed(targets)))
            copies = [_mpi.FieldCopy(*ends) for ends in zip(first or ignored, second or ignored, strict=True)]
            on = as_stream(stream)
            wait_for_producers(read + written, on)
            return _Call(copies, read, written, on)
        except Exception as error:
            return _Call([_mpi.FieldCopy(failed_field(error), _mpi.Field())], [], [], None)
