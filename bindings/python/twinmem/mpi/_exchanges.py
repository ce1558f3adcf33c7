"""Defines exchanges in flight and bound exchanges, both of which keep their arrays alive."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from mpi4py import MPI

from twinmem import _core, _mpi
from twinmem._core import Error, Stream
from twinmem._operands import Operand, operand_of, ordered_access_to
from twinmem._options import parse_option
from twinmem._queued_work import QueuedWork
from twinmem._recording import this_thread
from twinmem._streams import StreamLike, as_stream
from twinmem.mpi._communicators import collective_arguments, plan_options
from twinmem.mpi._fields import scalar_of


@contextlib.contextmanager
def plain_access_to(operands: Sequence[Operand], stream: Stream | None) -> Iterator[None]:
    """Wraps a blocking call that leaves work for these arrays on `stream`.

    If any array is on the host, this then waits for the stream, because NumPy does not know of streams. Otherwise it
    keeps other libraries' arrays alive for that work, unless `stream` is the one on which their memory would be reused.
    """
    with ordered_access_to(operands, stream):
        yield
    if stream is None:
        return
    if any(operand.on_host for operand in operands):
        stream.wait()
    elif at_risk := [
        operand
        for operand in operands
        if operand.storage is None and (operand.producer is None or operand.producer.ptr != stream.ptr)
    ]:
        work = QueuedWork(at_risk)
        work.add(stream)
        work.abandon()


class Exchange:
    """Represents an exchange in flight, which `Plan.begin` returns.

    Do not touch the values that it receives into until it has ended. The end of a `with` block calls `end`.
    """

    def __init__(self, native: _mpi.Exchange, operands: Sequence[Operand], stream: Stream | None) -> None:
        self._native, self._operands, self._stream = native, operands, stream

    def progress(self) -> bool:
        """Lets MPI make progress, without blocking. Returns true once `end` would not wait for a peer."""
        return self._native.progress()

    def end(self) -> None:
        """Blocks until the peers' data has arrived, and puts the unpacking on the exchange's stream.

        With no stream, or with arrays on the host, the exchange is complete on return. Raises `Error` if a peer has
        failed or timed out.
        """
        with plain_access_to(self._operands, self._stream):
            self._native.end()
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
    """Represents an exchange of fixed arrays, which `bind`, `Plan.bind_reduce` or `bind_allreduce` returns.

    Its calls only put work on a stream, and block if they get no stream. Ranks start their exchanges in the same order.
    Put other libraries' work on the arrays on the same stream.
    """

    def __init__(
        self, native: _mpi.Bound, operands: Sequence[Operand], plan: object = None, sources: Sequence[Operand] = ()
    ) -> None:
        # Only `start` reads the sources, so later work on those need not wait for `finish`.
        self._native = native
        self._used_by_start: Sequence[Operand] = [*operands, *sources]
        self._used_by_finish = operands
        self._closed = self._queued = False
        self._rounds: QueuedWork | None = QueuedWork((self._used_by_start, plan))

    def start(self, stream: StreamLike = None) -> None:
        """Packs after earlier work on `stream`, and sends. Until `finish`, do not touch the values that it receives
        into.

        Raises whatever `check` would, and `Error` if the exchange has already started.
        """
        self._queue(self._native.start, self._used_by_start, stream)

    def finish(self, stream: StreamLike = None) -> None:
        """Makes later work on `stream` see the values that have arrived.

        Raises whatever `check` would, and `Error` if the exchange has not started.
        """
        self._queue(self._native.finish, self._used_by_finish, stream)

    def enqueue(self, stream: StreamLike = None) -> None:
        """Calls `start` and then `finish` on `stream`."""
        self._queue(self._native.enqueue, self._used_by_start, stream)

    def check(self) -> None:
        """Raises `Error` if a peer has failed or timed out. It does not block.

        Any wait for a stream that has a failed round raises the same error.
        """
        self._require_open()
        self._native.check()

    def close(self) -> None:
        """Waits for queued rounds, raises whatever `check` would, and stops keeping the arrays alive.

        The end of a `with` block calls this method.
        """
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
        # A peer may never come, so this does not wait. A round that has already failed is raised as well.
        try:
            if not self._closed:
                self._native.check()
        finally:
            self._abandon()

    def __del__(self) -> None:
        self._abandon()

    def _abandon(self) -> None:
        """Closes the exchange without waiting. A failure that no call has raised ends the process."""
        self._closed = True
        self._native.close()
        if self._rounds is not None and not sys.is_finalizing():
            self._rounds.abandon()
        self._used_by_start, self._used_by_finish, self._rounds = (), (), None

    def _require_open(self) -> None:
        if self._closed:
            raise Error("twinmem: the bound exchange has been closed")

    def _queue(self, call: Callable[[Stream | None], None], operands: Sequence[Operand], stream: StreamLike) -> None:
        self._require_open()
        for operand in operands:
            if operand.storage is not None:
                operand.storage.live_block()
        on = as_stream(stream)
        self._queued = self._queued or on is not None
        with ordered_access_to(operands, on):
            call(on)
            if on is not None and self._rounds is not None:
                self._rounds.add(on)
        if this_thread.recording is not None:
            this_thread.recording.keep_alive |= {self, self._rounds}


def bind_allreduce(
    comm: MPI.Comm, values: object, reduce: str = "sum", *, transport: str | None = None, timeout: float | None = None
) -> BoundExchange:
    """Returns an exchange that, on each round, replaces the contiguous array `values` by its reduction over `comm`.

    `reduce` is "sum", "min" or "max", and complex numbers have only a sum. Every rank gets the same bits. `transport`
    is "auto", "staged", "direct", "ipc" or "nccl", and defaults to the setting. A round fails after waiting `timeout`
    seconds for a peer, and by default waits for ever.

    The call is collective. It raises `Error` on every rank if any rank has a bad argument, or if the ranks differ.
    """
    with collective_arguments(comm, "bind_allreduce") as handle:
        operand = operand_of("the array to reduce", values)
        dtype, count = operand.layout.dtype, math.prod(operand.layout.shape)
        if scalar_of(dtype) is _mpi.Scalar.opaque:
            raise TypeError(
                f"the array to reduce has the dtype {dtype}, not real, complex or whole numbers of 32 or 64 bits a "
                "part, in this machine's byte order"
            )
        if len(operand.address_range()) != count * dtype.itemsize:
            raise ValueError("the array to reduce is not contiguous")
        mode, options = parse_option("reduce", reduce, _mpi.Reduce), plan_options(transport, timeout)
    native = _mpi.bind_allreduce(
        handle, operand.address, dtype.itemsize, scalar_of(dtype), dtype.kind == "c", count, mode, options
    )
    bound = BoundExchange(native, [operand])
    # Values are combined by their positions in memory, so all ranks must order their axes alike.
    strides = [
        stride for stride, extent in zip(operand.layout.strides, operand.layout.shape, strict=True) if extent > 1
    ]
    arrangement = None if strides == sorted(strides, reverse=True) else (operand.layout.shape, tuple(strides))
    if comm != MPI.COMM_NULL and len(set(comm.allgather(arrangement))) > 1:
        raise Error(
            "twinmem: bind_allreduce: the ranks' arrays are in different orders in memory, such as C's and Fortran's"
        )
    return bound
