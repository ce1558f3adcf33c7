"""Defines the plans, which hold geometry and buffers, and are tied to no array."""

from collections.abc import Sequence
from typing import NamedTuple, SupportsIndex, TypeAlias, overload

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike

from twinmem import _mpi
from twinmem._core import Stream
from twinmem._operands import Operand, ordered_access_to, wait_for_producers
from twinmem._options import parse_option
from twinmem._streams import StreamLike, as_stream
from twinmem.mpi._communicators import collective_arguments, failed_field, plan_options, require_count, require_int32
from twinmem.mpi._exchanges import BoundExchange, Exchange, plain_access_to
from twinmem.mpi._fields import convert_fields
from twinmem.mpi._grids import slices_of
from twinmem.mpi._reductions import Reduction, Reductions, convert_reductions

Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
_EVERY_AXIS = (True, True, True)


class _Call(NamedTuple):
    fields: list[_mpi.Field]
    options: _mpi.ExchangeOptions
    operands: list[Operand]
    stream: Stream | None


def _flags_of_axes(given: Axes, count: int) -> Sequence[bool]:
    if given is None:
        return _EVERY_AXIS
    numbers = np.atleast_1d(np.array(given, dtype=object)).tolist()
    if any(isinstance(axis, bool | np.bool) or not 0 <= require_int32("axes", axis) < count for axis in numbers):
        raise ValueError(f"twinmem: axes is {given!r}, but takes the numbers of axes, from 0 to {count - 1}")
    return [axis in numbers or axis >= count for axis in range(3)]


class Plan:
    """This is the base of `HaloPlan`, `PatchPlan` and `IndexPlan`. One thread uses it at a time, in collective calls.

    `fields` is an array of NumPy, CuPy or PyTorch, a side of an `Array`, a `Field`, or a list of those. `depth` is the
    number of ghost layers to exchange on a grid, and by default all. `axes` is the number of one axis, or a list of
    such numbers, and gives the other axes a depth of zero. `operation` is "forward", "reverse_sum", "reverse_min",
    "reverse_max" or "shared_sum". A bad argument raises `Error`.
    """

    _native: _mpi.Plan
    _axes: int

    def exchange(
        self,
        fields: object,
        *,
        depth: int | None = None,
        axes: Axes = None,
        operation: str = "forward",
        stream: StreamLike = None,
    ) -> None:
        """Exchanges `depth` layers of `fields` along `axes` by `operation`, after earlier work on `stream`.

        The call blocks for the peers, and puts the unpacking on the stream. With no stream, or with arrays on the host,
        it is complete on return. Raises `Error` for a bad argument, or if a peer has failed.
        """
        call = self._convert_call(fields, depth, axes, operation, stream)
        with plain_access_to(call.operands, call.stream):
            self._native.exchange(call.fields, call.options)

    def begin(
        self,
        fields: object,
        *,
        depth: int | None = None,
        axes: Axes = None,
        operation: str = "forward",
        stream: StreamLike = None,
    ) -> Exchange:
        """Packs `depth` layers of `fields` along `axes` after earlier work on `stream`, and sends them for `operation`.

        Other work can run until the returned exchange ends. The first call with given types, depth and operation waits
        to compare them with the peers'. Raises `Error` for a bad argument, or if a peer has failed.
        """
        call = self._convert_call(fields, depth, axes, operation, stream)
        with ordered_access_to(call.operands, call.stream):
            return Exchange(self._native.begin(call.fields, call.options), call.operands, call.stream)

    def bind(
        self, fields: object, *, depth: int | None = None, axes: Axes = None, operation: str = "forward"
    ) -> BoundExchange:
        """Returns an exchange of `depth` layers of these `fields` along `axes` by `operation`, which only queues work.

        The call is collective, and does all the setup that may block. If it fails, it raises `Error` on every rank.
        """
        call = self._convert_call(fields, depth, axes, operation, None)
        return BoundExchange(self._native.bind(call.fields, call.options), call.operands, self)

    @overload
    def reduce(self, reductions: Reduction, *, stream: StreamLike = None) -> float: ...
    @overload
    def reduce(self, reductions: Sequence[Reduction], *, stream: StreamLike = None) -> list[float]: ...
    def reduce(self, reductions: Reduction | Sequence[Reduction], *, stream: StreamLike = None) -> float | list[float]:
        """Returns the result of one `Reduction`, or a list of results for a list of `reductions`.

        Every rank gets the same bits, and the reductions of one call share one round of messages. The call blocks for
        earlier work on `stream`, and for all ranks. If the ranks differ, or any of them has a bad argument, it raises
        `Error` on every rank and leaves the plan working.
        """
        try:
            call, on = convert_reductions(reductions), as_stream(stream)
            call.require_separate_outputs()
            wait_for_producers(call.inputs + call.outputs, on)
        except Exception as error:
            call, on = Reductions.failed(error), None
        with plain_access_to(call.inputs + call.outputs, on):
            results = self._native.reduce(call.natives, on)
        return results[0] if isinstance(reductions, Reduction) else results

    def bind_reduce(self, reductions: Reduction | Sequence[Reduction], results: object) -> BoundExchange:
        """Returns an exchange whose rounds write what `reduce` would return for `reductions` to `results`.

        `results` is a contiguous float64 array on the host or the device, with an element for each reduction. Only the
        exchange's `start` reads the fields. The call is collective, and raises `Error` on every rank if it fails.
        """
        try:
            call = convert_reductions(reductions)
            address = call.add_output("`results`", results, np.float64, len(call.natives))
            call.require_separate_outputs()
        except Exception as error:
            call, address = Reductions.failed(error), 0
        return BoundExchange(self._native.bind_reduce(call.natives, address), call.outputs, self, call.inputs)

    def explain(self) -> str:
        """Returns a line for each peer, which names the transport that carries device fields to it, and the reason."""
        return self._native.explain()

    def _convert_call(self, fields: object, depth: int | None, axes: Axes, operation: str, stream: StreamLike) -> _Call:
        """Converts a call's arguments. An error becomes a failed field, which reaches the same ranks as in C++."""
        try:
            (operands, natives), on = convert_fields(fields), as_stream(stream)
            layers = None if depth is None else require_int32("depth", depth)
            mode = parse_option("operation", operation, _mpi.Operation)
            options = _mpi.ExchangeOptions(layers, on, mode, _flags_of_axes(axes, self._axes))
            wait_for_producers(operands, on)
            return _Call(natives, options, operands, on)
        except Exception as error:
            options = _mpi.ExchangeOptions(None, None, _mpi.Operation.forward, _EVERY_AXIS)
            return _Call([failed_field(error)], options, [], None)


def _axes_of(comm: MPI.Comm, neighbours: Sequence[object] | None) -> int | None:
    if neighbours is not None:
        return len(neighbours)
    return MPI.Cartcomm(comm).Get_dim() if comm != MPI.COMM_NULL and comm.Get_topology() == MPI.CART else None


class HaloPlan(Plan):
    """Exchanges halos on a structured grid, of which this rank owns a box of `cells`.

    `ghost` is the number of ghost layers, for each axis or for all. `corners` says whether edges and corners are
    exchanged too. `comm` is Cartesian, unless `neighbours` has each axis's lower and upper rank, or `MPI.PROC_NULL` at
    a wall. `transport` is "auto", "staged", "direct", "ipc" or "nccl", and defaults to the setting. An exchange fails
    after waiting `timeout` seconds for a peer, and by default waits for ever.

    The call is collective. It raises `Error` on every rank if any rank has a bad argument.
    """

    _native: _mpi.HaloPlan

    def __init__(
        self,
        comm: MPI.Comm,
        cells: Sequence[SupportsIndex],
        ghost: SupportsIndex | Sequence[SupportsIndex] = 1,
        *,
        corners: bool = True,
        neighbours: Sequence[Sequence[SupportsIndex]] | None = None,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        with collective_arguments(comm, "HaloPlan") as handle:
            owned = [require_int32("cells", count) for count in np.atleast_1d(np.array(cells, dtype=object))]
            layers = [require_int32("ghost", count) for count in np.atleast_1d(np.array(ghost, dtype=object))]
            layers *= len(owned) if np.array(ghost).ndim == 0 else 1
            self._axes = _axes_of(comm, neighbours) or len(owned)
            if not 1 <= self._axes <= 3 or len(owned) != self._axes or len(layers) != self._axes:
                raise ValueError(f"cells is {owned} and ghost is {layers}, on {self._axes} of at most 3 axes")
            pairs = None
            if neighbours is not None:
                pairs = [
                    (require_int32("neighbours", lower), require_int32("neighbours", upper))
                    for lower, upper in neighbours
                ]
            unused = 3 - self._axes
            arguments = (
                owned + [1] * unused,
                layers + [0] * unused,
                bool(corners),
                pairs,
                plan_options(transport, timeout),
            )
        self._native = _mpi.halo_plan(handle, *arguments)

    def interior(self, depth: int | None = None) -> tuple[slice, ...]:
        """Returns the cells that a stencil of radius `depth` can update before an exchange ends, as an index.

        By default `depth` covers every ghost layer.
        """
        return slices_of(self._native.interior(depth), self._axes)

    def shell(self, depth: int | None = None) -> list[tuple[slice, ...]]:
        """Returns the owned cells that are not in the interior for `depth`, as indices of boxes that do not overlap."""
        return [slices_of(box, self._axes) for box in self._native.shell(depth)]

    def self_test(self) -> None:
        """Exchanges ids on the device, and raises `Error` on every rank if a ghost is wrong. The call is collective."""
        self._native.self_test()


class IndexPlan(Plan):
    """Exchanges halos on an unstructured mesh among the ranks of `comm`. `ids` has a global id for each entry.

    This rank owns the first `owned` entries, and the rest are its ghosts. Without `owned`, entries with the same id are
    one shared node, for "shared_sum". `transport` is "auto", "staged", "direct", "ipc" or "nccl", and defaults to the
    setting. An exchange fails after waiting `timeout` seconds for a peer, and by default waits for ever.

    The call is collective. It raises `Error` on every rank if any rank has a bad argument.
    """

    _axes = 1

    def __init__(
        self,
        comm: MPI.Comm,
        ids: ArrayLike,
        owned: int | None = None,
        *,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        with collective_arguments(comm, "IndexPlan") as handle:
            if isinstance(ids, np.ma.MaskedArray):
                raise TypeError("ids is a masked array, but every entry needs an id")
            given = np.asarray(ids)
            if given.ndim != 1 or (given.size != 0 and given.dtype.kind not in "iu"):
                raise TypeError(f"ids are integers on one axis, not {given.dtype} of shape {given.shape}")
            count = None if owned is None else require_count("owned", owned)
            dense, options = np.ascontiguousarray(given, np.int64), plan_options(transport, timeout)
        self._native = _mpi.index_plan(handle, dense.ctypes.data, dense.size, count, options)
