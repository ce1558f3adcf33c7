"""mpi4py's communicators, and failing on all of their ranks."""

import contextlib
import functools
import operator
from collections.abc import Iterator
from typing import SupportsIndex

from mpi4py import MPI

from twinmem import _mpi
from twinmem._choices import choice
from twinmem._core import Error


@functools.cache
def _require_one_mpi() -> None:
    ours, theirs = (text.strip("\0 \n").splitlines()[0] for text in (_mpi.library_version(), MPI.Get_library_version()))
    if ours != theirs:
        raise Error(f"twinmem was built with {ours!r}, but mpi4py uses {theirs!r}; build both with one MPI")


def handle_of(comm: MPI.Comm) -> int:
    if not isinstance(comm, MPI.Comm):
        raise TypeError(f"twinmem: the communicator is a {type(comm).__name__}, not one of mpi4py's")
    _require_one_mpi()
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise Error("twinmem: MPI has not been initialised, or has been finalised")
    return comm.py2f()


def reason(error: Exception) -> str:
    return f"twinmem: {str(error).removeprefix('twinmem: ')}"


@contextlib.contextmanager
def preparing(comm: MPI.Comm, name: str) -> Iterator[int]:
    """Around what converts a collective constructor's arguments. If that fails, so does every rank's constructor."""
    handle = handle_of(comm)
    try:
        yield handle
    except Exception as error:
        _mpi.refuse_to_make(handle, name, reason(error))
        raise


def c_int(what: str, number: SupportsIndex) -> int:
    if not isinstance(number, SupportsIndex) or not -(2**31) <= operator.index(number) < 2**31:
        raise ValueError(f"twinmem: {what} has {number!r}, which is not an integer of 32 bits")
    return operator.index(number)


def plan_options(transport: str | None, timeout: float | None) -> _mpi.PlanOptions:
    if timeout is not None and not float(timeout) > 0:
        raise ValueError(f"twinmem: the timeout is {timeout}, not a positive number of seconds")
    return _mpi.PlanOptions(
        None if transport is None else choice("transport", transport, _mpi.Transport),
        None if timeout is None else float(timeout),
    )
