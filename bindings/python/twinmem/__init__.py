"""Mirrored arrays for GPU simulations, in the registry that the process's C++ uses. Halos are in twinmem.mpi."""

import json
from typing import Any

from twinmem import _core
from twinmem._allocators import use_for_cupy, use_for_torch
from twinmem._array import Array, adopt
from twinmem._core import (
    Error,
    InvalidPointer,
    OutOfMemory,
    Stats,
    Stream,
    backend,
    current_device,
    device_count,
    finalize,
    report_table,
    set_device,
    start_report,
    stats,
    synchronize,
    trim,
)
from twinmem._device_view import DeviceView
from twinmem._streams import StreamLike

__all__ = [
    "Array",
    "DeviceView",
    "Error",
    "InvalidPointer",
    "OutOfMemory",
    "Stats",
    "Stream",
    "StreamLike",
    "adopt",
    "backend",
    "current_device",
    "device_count",
    "finalize",
    "initialize",
    "report",
    "report_table",
    "set_device",
    "start_report",
    "stats",
    "synchronize",
    "trim",
    "use_for_cupy",
    "use_for_torch",
]


def initialize(**settings: str | int | None) -> None:
    """Optional: starts twinmem with settings such as `device_budget="4 GiB"` or `check=True`.

    They are written as the environment's are, and the environment wins. `None` and "" are unset. Raises `Error` for a
    bad one, or if twinmem runs already with others.
    """
    words = {True: "on", False: "off", None: ""}
    _core.initialize(
        [f"{name}={words[value] if isinstance(value, bool | None) else value}" for name, value in settings.items()]
    )


def report() -> dict[str, Any]:
    """Where the bytes went, with the keys of the report's JSON. Copies count from `start_report`."""
    data: dict[str, Any] = json.loads(_core.report_json())
    return data
