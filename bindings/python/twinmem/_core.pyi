import enum
from collections.abc import Callable, Sequence
from typing import Protocol

from typing_extensions import CapsuleType

class Error(RuntimeError):
    """Reports any failure except a lack of memory or a bad argument. Its text names the cause."""

class InvalidPointer(Error):
    """Reports an array that has been released, lacks the side that is asked for, or overlaps a block."""

class OutOfMemory(MemoryError):
    """Reports that memory or a budget has run out, or that a size has overflowed."""

# BEGIN GENERATED stub_enumerations core

class Kind(enum.Enum):
    aligned = ...
    pinned = ...
    device = ...
    unified = ...
    mapped = ...
    host_only = ...
    system = ...

class Side(enum.Enum):
    host = ...
    device = ...

class Access(enum.Enum):
    read = ...
    write = ...
    read_write = ...

# END GENERATED

class Stream:
    """Creates a non-blocking stream on the current device. Destroying the stream waits for its work.

    The stream does not wait for CUDA's default stream, and the default stream does not wait for it.
    """
    def __init__(self) -> None: ...
    @property
    def ptr(self) -> int:
        """Returns the `cudaStream_t` as an integer, for other libraries."""
    def __cuda_stream__(self) -> tuple[int, int]: ...
    def wait(self) -> None:
        """Blocks until the stream's work is complete. Raises `Error` if that work has failed."""

class Event:
    def __init__(self) -> None: ...
    # BEGIN GENERATED stub_methods event
    def record(self, stream: Stream | None) -> None: ...
    def done(self) -> bool: ...
    def wait(self) -> None: ...
    def order(self, stream: Stream | None) -> None: ...
    # END GENERATED

class Graph:
    def __init__(self, stream: Stream | None, work: Callable[[], object]) -> None: ...
    def close(self) -> None: ...
    # BEGIN GENERATED stub_methods graph
    def launch(self, stream: Stream | None) -> None: ...
    # END GENERATED

class Stats:
    """Holds the process's totals over all devices and pools."""
    @property
    def live_bytes(self) -> int:
        """Returns the requested bytes of all live blocks, counting each distinct copy."""
    @property
    def peak_bytes(self) -> int:
        """Returns the highest value that `live_bytes` has had."""
    @property
    def reserved_bytes(self) -> int:
        """Returns the bytes that twinmem holds from the driver and the OS."""
    @property
    def upstream_allocations(self) -> int:
        """Returns the number of calls that took memory from the driver or the OS."""
    @property
    def bytes_to_device(self) -> int:
        """Returns the bytes that have been copied to mirrors."""
    @property
    def bytes_to_host(self) -> int:
        """Returns the bytes that have been copied from mirrors."""
    @property
    def pinned_fallbacks(self) -> int:
        """Returns how many blocks of the default kind were made pageable for lack of pinned memory."""
    @property
    def evictions(self) -> int:
        """Returns how many mirrors were dropped to make room."""
    @property
    def live_blocks(self) -> int:
        """Returns how many blocks have been allocated or adopted, and not released."""

class AccessGuard:
    def end(self) -> None: ...

class Block:
    def __init__(
        self, bytes: int, adopted: object, address: int, kind: Kind | None, label: str, device: int | None
    ) -> None: ...
    @property
    def host(self) -> int: ...
    @property
    def device(self) -> int: ...
    @property
    def device_id(self) -> int: ...
    @property
    def kind(self) -> Kind: ...
    def on_host(self, access: Access, /) -> None: ...
    def on_device(self, access: Access, stream: Stream | None) -> AccessGuard: ...
    def mark_modified(self, side: Side, /) -> None: ...
    def is_current(self, side: Side, /) -> bool: ...
    def let_sides_differ(self) -> None: ...

class _DLPackExporter(Protocol):
    def __dlpack__(
        self, *, max_version: tuple[int, int] | None, dl_device: tuple[int, int] | None, copy: bool | None
    ) -> CapsuleType: ...

allocate_for_cupy: int
record_stream_for_torch: int
release_for_cupy: int

def backend() -> str:
    """Returns "cuda", "cpu" or "sim". It starts twinmem if need be, and raises `Error` if that fails."""

def current_device() -> int:
    """Returns the calling thread's device."""

def device_count() -> int:
    """Returns the number of devices that this process sees, which is 1 on the `cpu` backend."""

def expect_releases_with_no_stream() -> None: ...
def set_next_cupy_stream(stream: int) -> None: ...
def export_dlpack(
    owner: object,
    data: int,
    shape: Sequence[int],
    strides: Sequence[int],
    code: int,
    bits: int,
    device_type: int,
    device: int,
    /,
) -> _DLPackExporter: ...
def finalize() -> None:
    """Waits for the devices, reports live blocks and trims the pools. The call is optional, and live arrays stay
    usable.
    """

def wait_event(event: Event, stream: Stream | None, device: int | None = None) -> None: ...
def foreign_stream(handle: int, owner: object, /) -> Stream: ...
def initialize(settings: Sequence[str], /) -> None: ...
def is_capturing(stream: Stream, /) -> bool: ...
def record_event(stream: Stream, device: int | None = None) -> Event | None: ...
def raise_last_failure() -> None: ...
def report_json() -> str: ...
def report_table() -> str:
    """Returns the memory report as text for people. Copies are counted from `start_report` on."""

def set_device(device: int) -> None:
    """Makes `device` the calling thread's device. Raises `Error` if there is no such device."""

def start_report() -> None:
    """Starts recording the allocations and copies that a report shows. It prints nothing."""

def stats() -> Stats:
    """Returns the process's totals over all devices and pools, which include the blocks of C++."""

def sync(
    to: Side, origin: int, element_bytes: int, shape: Sequence[int], strides: Sequence[int], stream: Stream | None
) -> None: ...
def synchronize() -> None:
    """Blocks until all work on the current device is complete. Raises `Error` if that work has failed."""

def trim() -> None:
    """Waits for the last uses of released arrays, and returns unused pool memory to the driver and the OS."""

class UncheckedEvent:
    def __init__(self) -> None: ...
    def record(self, stream: Stream) -> bool: ...
    def done(self) -> bool: ...

def wait_without_check(stream: Stream | None) -> None: ...
