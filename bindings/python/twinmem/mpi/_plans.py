"""Plans hold geometry and buffers, and are tied to no array."""

from collections.abc import Sequence
from typing import NamedTuple, SupportsIndex

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike

from twinmem import _mpi
from twinmem._choices import choice
from twinmem._core import Stream
from twinmem._operands import Operand, follow_producers, require_apart, working_on
from twinmem._streams import StreamLike, as_stream
from twinmem.mpi._communicators import c_int, plan_options, preparing, reason
from twinmem.mpi._exchanges import BoundExchange, Exchange, after_exchange
from twinmem.mpi._fields import converted


class _Call(NamedTuple):
    fields: list[_mpi.Field]
    options: _mpi.ExchangeOptions
    operands: list[Operand]
    stream: Stream | None


def _prepared(fields: object, depth: int | None, operation: str, stream: StreamLike) -> _Call:
    """A mistake becomes a field that holds it, so that it reaches the ranks that one in C++ would."""
    try:
        pairs = [converted(*each) for each in enumerate(fields if isinstance(fields, list | tuple) else [fields])]
        operands, on = [operand for operand, _ in pairs], as_stream(stream)
        require_apart(operands)
        how = choice("operation", operation, _mpi.Operation)
        options = _mpi.ExchangeOptions(None if depth is None else c_int("depth", depth), on, how)
        follow_producers(operands, on)
        return _Call([native for _, native in pairs], options, operands, on)
    except Exception as error:
        return _Call(
            [_mpi.refused_field(reason(error))], _mpi.ExchangeOptions(None, None, _mpi.Operation.forward), [], None
        )


class Plan:
    """What `HaloPlan` and `IndexPlan` share. One thread uses a plan at a time, and its calls are collective.

    `fields` is an array of NumPy, CuPy or PyTorch, a side of an `Array`, a `Field`, or a list of those. `operation` is
    "forward", "reverse_sum", "reverse_min", "reverse_max" or "shared_sum". A mistake raises `Error`.
    """

    _native: _mpi.Plan

    def exchange(
        self, fields: object, *, depth: int | None = None, operation: str = "forward", stream: StreamLike = None
    ) -> None:
        """Waits for the peers. With no stream, or with arrays on the host, it is complete on return."""
        call = _prepared(fields, depth, operation, stream)
        with working_on(call.operands, call.stream):
            self._native.exchange(call.fields, call.options)
        after_exchange(call.operands, call.stream)

    def begin(
        self, fields: object, *, depth: int | None = None, operation: str = "forward", stream: StreamLike = None
    ) -> Exchange:
        """Packs and sends, so that other work can run until the exchange ends."""
        call = _prepared(fields, depth, operation, stream)
        with working_on(call.operands, call.stream):
            return Exchange(self._native.begin(call.fields, call.options), call.operands, call.stream)

    def bind(self, fields: object, *, depth: int | None = None, operation: str = "forward") -> BoundExchange:
        """Fixes an exchange of these arrays, and does all that may block. If it fails, it does on every rank."""
        call = _prepared(fields, depth, operation, None)
        return BoundExchange(self._native.bind(call.fields, call.options), call.operands, self)

    def explain(self) -> str:
        """A line for each peer: how device fields reach it, and why."""
        return self._native.explain()


def _axes_of(comm: MPI.Comm, neighbours: Sequence[object] | None) -> int | None:
    if neighbours is not None:
        return len(neighbours)
    return MPI.Cartcomm(comm).Get_dim() if comm != MPI.COMM_NULL and comm.Get_topology() == MPI.CART else None


class HaloPlan(Plan):
    """A structured grid, of which this rank owns `cells`, with `ghost` layers on each axis or on all.

    The communicator is Cartesian, unless `neighbours` has each axis's lower and upper rank, or `MPI.PROC_NULL`.
    `timeout` is in seconds. Collective; raises `Error` on every rank if any has a mistake.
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
        with preparing(comm, "HaloPlan") as handle:
            owned = [c_int("cells", count) for count in np.atleast_1d(np.array(cells, dtype=object))]
            layers = [c_int("ghost", count) for count in np.atleast_1d(np.array(ghost, dtype=object))]
            layers *= len(owned) if np.array(ghost).ndim == 0 else 1
            self._axes = _axes_of(comm, neighbours) or len(owned)
            if not 1 <= self._axes <= 3 or len(owned) != self._axes or len(layers) != self._axes:
                raise ValueError(f"cells is {owned} and ghost is {layers}, on {self._axes} of at most 3 axes")
            pairs = None
            if neighbours is not None:
                pairs = [(c_int("neighbours", lower), c_int("neighbours", upper)) for lower, upper in neighbours]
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
        """The cells that a stencil of that radius can update before an exchange ends, as an index of a field."""
        return self._slices(self._native.interior(depth))

    def shell(self, depth: int | None = None) -> list[tuple[slice, ...]]:
        """The other owned cells, as boxes that do not overlap."""
        return [self._slices(box) for box in self._native.shell(depth)]

    def self_test(self) -> None:
        """Exchanges ids on the device, and raises `Error` on every rank if a ghost is wrong."""
        self._native.self_test()

    def _slices(self, box: _mpi.Box) -> tuple[slice, ...]:
        return tuple(slice(first, first + count) for first, count in zip(box.first, box.count, strict=True))[
            : self._axes
        ]


class IndexPlan(Plan):
    """An unstructured mesh, from an id on the host for each entry.

    The first `owned` entries are this rank's, and the rest its ghosts. Without `owned`, entries with one id are one
    node, for "shared_sum". Collective; raises `Error` on every rank if any has a mistake.
    """

    def __init__(
        self,
        comm: MPI.Comm,
        ids: ArrayLike,
        owned: int | None = None,
        *,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        with preparing(comm, "IndexPlan") as handle:
            if isinstance(ids, np.ma.MaskedArray):
                raise TypeError("ids is a masked array, but every entry needs an id")
            given = np.asarray(ids)
            if given.ndim != 1 or (given.size != 0 and given.dtype.kind not in "iu"):
                raise TypeError(f"ids are integers on one axis, not {given.dtype} of shape {given.shape}")
            count = None if owned is None else c_int("owned", owned)
            if count is not None and count < 0:
                raise ValueError(f"owned is {count}")
            dense, options = np.ascontiguousarray(given, np.int64), plan_options(transport, timeout)
        self._native = _mpi.index_plan(handle, dense.ctypes.data, dense.size, count, options)
