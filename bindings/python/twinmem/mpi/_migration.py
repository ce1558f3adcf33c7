"""Defines `Migration`, which moves particles between ranks, and the space in which they move."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import SupportsFloat, SupportsIndex

import numpy as np
from mpi4py import MPI

from twinmem import _mpi
from twinmem._core import Stream
from twinmem._operands import Operand, operand_of, wait_for_producers
from twinmem._streams import StreamLike, as_stream
from twinmem.mpi._communicators import (
    collective_arguments,
    failed_field,
    failing_on_every_rank,
    plan_options,
    require_count,
)
from twinmem.mpi._exchanges import plain_access_to
from twinmem.mpi._fields import convert_fields
from twinmem.mpi._grids import flags_of, values_of


@dataclasses.dataclass(frozen=True)
class Bounds:
    """Covers the positions from `lower` up to, but not including, `upper`. Each has a number for each axis.

    A box that ends on a wall includes the wall. Faces that differ only by rounding count as the same face.
    """

    lower: Sequence[SupportsFloat]
    upper: Sequence[SupportsFloat]


@dataclasses.dataclass(frozen=True)
class ParticleSpace:
    """Describes the `bounds` within which particles move, on 1 to 3 axes. Every rank passes the same space.

    `periodic` says whether an axis wraps around, for each axis or for all. With `drops_strays`, a particle that lies in
    no rank's box is dropped, and is not an error.
    """

    bounds: Bounds
    _: dataclasses.KW_ONLY
    periodic: bool | Sequence[bool] = False
    drops_strays: bool = False


def _convert_bounds(name: str, bounds: Bounds, axes: int | None) -> tuple[int, _mpi.Bounds]:
    """Returns the number of axes, and the bounds."""
    if not isinstance(bounds, Bounds):
        raise TypeError(f"twinmem: {name} is a {type(bounds).__name__}, not `Bounds`")
    lower = values_of(f"`lower` of {name}", bounds.lower, axes)
    upper = values_of(f"`upper` of {name}", bounds.upper, len(lower))
    if not all(isinstance(value, SupportsFloat) for value in lower + upper):
        raise TypeError(f"twinmem: {name} is {bounds!r}, but takes numbers")
    unused = [0.0] * (3 - len(lower))
    return len(lower), _mpi.Bounds([*map(float, lower), *unused], [*map(float, upper), *unused])


def _convert_ranks(given: object) -> Operand:
    """Describes a list of ranks. The host's integers of any size are copied to 32 bits."""
    if isinstance(given, list | tuple) or (type(given) is np.ndarray and given.dtype.kind in "iu"):
        numbers = np.asarray(given)
        if numbers.size != 0 and numbers.dtype.kind not in "iu":
            raise TypeError(f"twinmem: `ranks` has the dtype {numbers.dtype}, but takes integers")
        given = numbers.astype(np.int32, order="C", copy=False)
        if given is not numbers and (wrapped := numbers[numbers != given]).size != 0:
            raise ValueError(f"twinmem: `ranks` has {wrapped[0]}, which is not an integer of 32 bits")
    return operand_of("`ranks`", given, writes=False)


def _convert_call(fields: object, stream: StreamLike) -> tuple[list[Operand], list[_mpi.Field], Stream | None]:
    (operands, natives), on = convert_fields(fields), as_stream(stream)
    wait_for_producers(operands, on)
    return operands, natives, on


class Migration:
    """Moves particles, or any entries of arrays, between the ranks of `comm`.

    Incoming entries take the slots of those that left, so the order changes, in the same way for every field and on
    every run. `transport` is "auto", "staged", "direct", "ipc" or "nccl", and defaults to the setting. A call fails
    after waiting `timeout` seconds for a peer, and by default waits for ever. One thread uses a migration at a time.

    All calls but `explain` are collective. A bad argument on any rank raises `Error` on every rank, and leaves the
    arrays unchanged.
    """

    def __init__(self, comm: MPI.Comm, *, transport: str | None = None, timeout: float | None = None) -> None:
        with collective_arguments(comm, "Migration") as handle:
            options = plan_options(transport, timeout)
        self._native = _mpi.Migration(handle, options)

    def set_boxes(self, space: ParticleSpace, boxes: Bounds | Iterable[Bounds]) -> None:
        """Gives this rank its `boxes` of `space`, for `prepare_positions`.

        A rank may have any number of boxes, which must not overlap others by more than rounding.
        """
        with failing_on_every_rank(self._native, "Migration::set_boxes"):
            if not isinstance(space, ParticleSpace):
                raise TypeError(f"the space is a {type(space).__name__}, not a `ParticleSpace`")
            axes, bounds = _convert_bounds("the space's box", space.bounds, None)
            whole = _mpi.ParticleSpace(
                axes, bounds, flags_of("periodic", space.periodic, axes), bool(space.drops_strays)
            )
            given = boxes if isinstance(boxes, Iterable) else [boxes]
            mine = [_convert_bounds(f"box {number}", box, axes)[1] for number, box in enumerate(given)]
        self._native.set_boxes(whole, mine)

    def prepare(self, ranks: object, count: SupportsIndex | None = None, *, stream: StreamLike = None) -> int:
        """Plans the move of this rank's first `count` entries, and returns the number that it will have after `move`.

        Entry i goes to the rank `ranks[i]`, or is dropped if that is -1. `ranks` is a list or a NumPy array of any
        integers, or a contiguous int32 array of another library, on the host or the device. By default `count` is its
        length. The call blocks for earlier work on `stream`, and for the other ranks.
        """
        try:
            operand, on = _convert_ranks(ranks), as_stream(stream)
            entries = require_count("count", math.prod(operand.layout.shape) if count is None else count)
            operand.require_vector(np.int32, entries)
            wait_for_producers([operand], on)
        except Exception as error:
            return self._native.prepare_positions([failed_field(error)], 0, None)
        with plain_access_to([operand], on):
            return self._native.prepare(operand.address, entries, on)

    def prepare_positions(self, positions: object, count: SupportsIndex, *, stream: StreamLike = None) -> int:
        """Plans to move each of the first `count` entries to the rank whose box holds it, and returns the new count.

        `positions` is one array with a column for each axis, or a list with an array for each axis, of float32 or
        float64. The call wraps them in place on periodic axes, and you must then pass them to `move` like any other
        field. Call `set_boxes` first. The call blocks for earlier work on `stream`, and for the other ranks.
        """
        try:
            entries, (operands, fields, on) = require_count("count", count), _convert_call(positions, stream)
        except Exception as error:
            entries, operands, fields, on = 0, [], [failed_field(error)], None
        with plain_access_to(operands, on):
            return self._native.prepare_positions(fields, entries, on)

    def move(self, fields: object, *, stream: StreamLike = None) -> None:
        """Moves the entries of `fields` in place, as the last `prepare` planned. You may call it again for more fields.

        `fields` is what an exchange takes. The first dimension of each array counts entries, and needs room for the
        larger of the old and the new count. The call blocks for the peers, and puts the unpacking on `stream`. With no
        stream, or with arrays on the host, it is complete on return.
        """
        try:
            operands, natives, on = _convert_call(fields, stream)
        except Exception as error:
            operands, natives, on = [], [failed_field(error)], None
        with plain_access_to(operands, on):
            self._native.move(natives, on)

    def explain(self) -> str:
        """Returns a line for each peer, which names the transport that carries device fields to it, and the reason."""
        return self._native.explain()
