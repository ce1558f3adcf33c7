"""Exchanges in flight, and bound ones. Each keeps its arrays alive."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Self

from mpi4py import MPI

from twinmem import _core, _mpi
from twinmem._choices import choice
from twinmem._core import Error, Stream
from twinmem._operands import Operand, operand_of, working_on
from twinmem._streams import StreamLike, as_stream
from twinmem.mpi._communicators import plan_options, preparing
from twinmem.mpi._fields import scalar_of
from twinmem.mpi._queued import QueuedRuns


def after_exchange(operands: Sequence[Operand], stream: Stream | None) -> None:
    """NumPy knows of no streams, so it must find its arrays complete."""
    if stream is not None and any(operand.on_host for operand in operands):
        stream.wait()


class Exchange:
    """From `Plan.begin`. Until it ends, leave its ghosts alone. It ends with its `with` block."""

    def __init__(self, native: _mpi.Exchange, operands: Sequence[Operand], stream: Stream | None) -> None:
        self._native, self._operands, self._stream = native, operands, stream

    def progress(self) -> bool:
        """Lets MPI move along. True once `end` would not wait for a peer."""
        return self._native.progress()

    def end(self) -> None:
        """Waits for the peers, and puts the unpacking on the stream; with none, completes it."""
        with working_on(self._operands, self._stream):
            self._native.end()
        after_exchange(self._operands, self._stream)
        self._operands = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def __del__(self) -> None:
        self._native.close()
        if self._stream is not None and any(operand.on_host for operand in self._operands):
            _core.wait_without_check(self._stream)


class BoundExchange:
    """From `Plan.bind` or `bind_allreduce`. Its calls only put work on a stream; with none, they block.

    Ranks start their exchanges in the same order. Other libraries' work on the arrays belongs on the same stream.
    """

    def __init__(self, native: _mpi.Bound, operands: Sequence[Operand], plan: object = None) -> None:
        self._native, self._operands = native, operands
        self._closed = self._queued = False
        self._runs: QueuedRuns | None = QueuedRuns((operands, plan))

    def start(self, stream: StreamLike = None) -> None:
        """Packs after earlier work on the stream, and sends. Until `finish`, leave the ghosts alone."""
        self._queue(self._native.start, stream)

    def finish(self, stream: StreamLike = None) -> None:
        """Later work on the stream sees what has arrived."""
        self._queue(self._native.finish, stream)

    def enqueue(self, stream: StreamLike = None) -> None:
        """`start`, and then `finish`."""
        self._queue(self._native.enqueue, stream)

    def check(self) -> None:
        """Raises `Error` if a peer has failed or timed out. So does any wait for a stream that a failed run is on."""
        self._require_open()
        self._native.check()

    def close(self) -> None:
        """Waits for queued work, raises what `check` would, and lets go of the arrays, as its `with` block does."""
        try:
            if not self._closed:
                if self._queued:
                    _core.synchronize()
                self._native.check()
        finally:
            self._abandon()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self.close()
            return
        # A peer may never come, so this does not wait. A run that has already failed is raised as well.
        try:
            if not self._closed:
                self._native.check()
        finally:
            self._abandon()

    def __del__(self) -> None:
        self._abandon()

    def _abandon(self) -> None:
        """Does not wait. A failure that nothing raises ends the process."""
        self._closed = True
        self._native.close()
        if self._runs is not None and not sys.is_finalizing():
            self._runs.abandon()
        self._operands, self._runs = (), None

    def _require_open(self) -> None:
        if self._closed:
            raise Error("twinmem: the bound exchange has been closed")

    def _queue(self, call: Callable[[Stream | None], None], stream: StreamLike) -> None:
        self._require_open()
        for operand in self._operands:
            if operand.storage is not None:
                operand.storage.live_block()
        on = as_stream(stream)
        self._queued = self._queued or on is not None
        with working_on(self._operands, on):
            call(on)
            if on is not None and self._runs is not None:
                self._runs.add(on)


def bind_allreduce(
    comm: MPI.Comm, values: object, reduce: str = "sum", *, transport: str | None = None, timeout: float | None = None
) -> BoundExchange:
    """Each run replaces a contiguous array by its "sum", "min" or "max" over the ranks, with the same bits on each.

    Complex numbers have only a sum. Collective; raises `Error` on every rank if any has a mistake, or they differ.
    """
    with preparing(comm, "bind_allreduce") as handle:
        operand = operand_of("the array to reduce", values)
        dtype, count = operand.layout.dtype, math.prod(operand.layout.shape)
        if scalar_of(dtype) is _mpi.Scalar.opaque:
            raise TypeError(
                f"the array to reduce has the dtype {dtype}, not real, complex or whole numbers of 32 or 64 bits a "
                "part, in this machine's byte order"
            )
        if len(operand.span()) != count * dtype.itemsize:
            raise ValueError("the array to reduce is not contiguous")
        how, options = choice("reduce", reduce, _mpi.Reduce), plan_options(transport, timeout)
    native = _mpi.bind_allreduce(
        handle, operand.address, dtype.itemsize, scalar_of(dtype), dtype.kind == "c", count, how, options
    )
    bound = BoundExchange(native, [operand])
    # The ranks' values meet in the order of memory.
    strides = [
        stride for stride, extent in zip(operand.layout.strides, operand.layout.shape, strict=True) if extent > 1
    ]
    arrangement = None if strides == sorted(strides, reverse=True) else (operand.layout.shape, tuple(strides))
    if comm != MPI.COMM_NULL and len(set(comm.allgather(arrangement))) > 1:
        raise Error(
            "twinmem: bind_allreduce: the ranks' arrays are in different orders in memory, such as C's and Fortran's"
        )
    return bound
