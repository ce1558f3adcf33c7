"""Converts mpi4py's communicators and the arguments of collective calls."""

import contextlib
import functools
import operator
from collections.abc import Iterator
from typing import SupportsIndex

from mpi4py import MPI

from twinmem import _mpi
from twinmem._core import Error
from twinmem._options import parse_option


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


def error_message(error: Exception) -> str:
    return f"twinmem: {str(error).removeprefix('twinmem: ')}"


def failed_field(error: Exception) -> _mpi.Field:
    """Returns a field for which a call raises `error` as it raises its own errors, and on the same ranks."""
    return _mpi.failed_field(error_message(error))


@contextlib.contextmanager
def failing_on_every_rank(owner: int | _mpi.Plan | _mpi.Migration, name: str) -> Iterator[None]:
    """Wraps the conversion of the arguments of `owner`'s call `name`. If it raises, every rank's call raises."""
    try:
        yield
    except Exception as error:
        _mpi.fail_collective(owner, name, error_message(error))
        raise


@contextlib.contextmanager
def collective_arguments(comm: MPI.Comm, name: str) -> Iterator[int]:
    """Wraps the conversion of a collective constructor's arguments. If it raises, every rank's constructor raises."""
    handle = handle_of(comm)
    with failing_on_every_rank(handle, name):
        yield handle


def require_int32(what: str, number: SupportsIndex) -> int:
    if not isinstance(number, SupportsIndex) or not -(2**31) <= operator.index(number) < 2**31:
        raise ValueError(f"twinmem: {what} has {number!r}, which is not an integer of 32 bits")
    return operator.index(number)


def require_count(what: str, number: SupportsIndex) -> int:
    if (count := require_int32(what, number)) < 0:
        raise ValueError(f"twinmem: {what} is {count}")
    return count


def plan_options(transport: str | None, timeout: float | None) -> _mpi.PlanOptions:
    if timeout is not None and not float(timeout) > 0:
        raise ValueError(f"twinmem: the timeout is {timeout}, not a positive number of seconds")
    return _mpi.PlanOptions(
        None if transport is None else parse_option("transport", transport, _mpi.Transport),
        None if timeout is None else float(timeout),
    )
