"""Provides mirrored arrays for GPU simulations, in the same registry as the process's C++.

Halo exchange is in `twinmem.mpi`.
"""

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
from twinmem._graphs import Event, Graph
from twinmem._streams import StreamLike

__all__ = [
    "Array",
    "DeviceView",
    "Error",
    "Event",
    "Graph",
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
    """Starts twinmem with `settings` such as `device_budget="4 GiB"` or `check=True`. The call is optional.

    Values are written as in the environment variables, which override them. `None` and "" leave a setting unset. Raises
    `Error` for a bad setting, or if twinmem is already running with other settings.
    """
    words = {True: "on", False: "off", None: ""}
    _core.initialize(
        [f"{name}={words[value] if isinstance(value, bool | None) else value}" for name, value in settings.items()]
    )


def report() -> dict[str, Any]:
    """Returns the memory report, with the keys of its JSON form. Copies are counted from `start_report` on."""
    data: dict[str, Any] = json.loads(_core.report_json())
    return data
