import enum
from collections.abc import Sequence
from typing import Protocol

from typing_extensions import CapsuleType

class Error(RuntimeError):
    """Any failure but a lack of memory or a bad argument. Its text names the cause."""

class InvalidPointer(Error):
    """An array that has been released, lacks the side that is asked for, or overlaps a block."""

class OutOfMemory(MemoryError):
    """Memory or a budget ran out, or a size overflowed."""

class Kind(enum.Enum):
    pinned = ...
    aligned = ...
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

class Stream:
    """A non-blocking stream on the current device. Its end waits for its work."""
    def __init__(self) -> None: ...
    @property
    def ptr(self) -> int:
        """Its `cudaStream_t`, for other libraries."""
    def __cuda_stream__(self) -> tuple[int, int]: ...
    def wait(self) -> None:
        """Blocks for its work. Raises `Error` if that has failed."""

class Mark: ...

class Stats:
    """The process's totals."""
    @property
    def live_bytes(self) -> int:
        """As requested, counting each distinct copy."""
    @property
    def peak_bytes(self) -> int:
        """The most that was live at once."""
    @property
    def reserved_bytes(self) -> int:
        """Held from the driver and the OS."""
    @property
    def upstream_allocations(self) -> int:
        """Calls that took memory from them."""
    @property
    def bytes_to_device(self) -> int:
        """Copied to mirrors."""
    @property
    def bytes_to_host(self) -> int:
        """Copied from mirrors."""
    @property
    def pinned_fallbacks(self) -> int:
        """Blocks of the default kind that were made pageable for lack of pinned memory."""
    @property
    def evictions(self) -> int:
        """Mirrors dropped to make room."""
    @property
    def live_blocks(self) -> int:
        """Allocated or adopted, and not released."""

class OpenAccess:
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
    def on_device(self, access: Access, stream: Stream | None) -> OpenAccess: ...
    def mark_modified(self, side: Side, /) -> None: ...
    def is_current(self, side: Side, /) -> bool: ...

class _Exported(Protocol):
    def __dlpack__(
        self, *, max_version: tuple[int, int] | None, dl_device: tuple[int, int] | None, copy: bool | None
    ) -> CapsuleType: ...

allocate_for_cupy: int
record_stream_for_torch: int
release_for_cupy: int

def backend() -> str:
    """Gives "cuda", "cpu" or "sim". It starts twinmem if need be, and raises `Error` if that fails."""

def current_device() -> int:
    """The calling thread's device."""

def device_count() -> int:
    """How many devices this process sees. The `cpu` backend counts as one."""

def expect_streamless_releases() -> None: ...
def set_next_cupy_stream(stream: int) -> None: ...
def exported(
    owner: object,
    data: int,
    shape: Sequence[int],
    strides: Sequence[int],
    code: int,
    bits: int,
    device_type: int,
    device: int,
    /,
) -> _Exported: ...
def finalize() -> None:
    """Optional: waits for the devices, reports live blocks and trims. Live arrays stay usable."""

def follow(mark: Mark, stream: Stream | None, device: int | None = None) -> None: ...
def foreign_stream(handle: int, owner: object, /) -> Stream: ...
def initialize(settings: Sequence[str], /) -> None: ...
def mark(stream: Stream, device: int | None = None) -> Mark | None: ...
def raise_last_failure() -> None: ...
def report_json() -> str: ...
def report_table() -> str:
    """As `report`, as text."""

def set_device(device: int) -> None:
    """Makes it the calling thread's. Raises `Error` if there is no such device."""

def start_report() -> None:
    """Starts keeping what a report needs."""

def stats() -> Stats:
    """Over all devices and pools."""

def sync(
    to: Side, origin: int, element_bytes: int, shape: Sequence[int], strides: Sequence[int], stream: Stream | None
) -> None: ...
def synchronize() -> None:
    """Blocks for all work on the current device."""

def trim() -> None:
    """Waits for the last uses of released arrays, and gives unused memory back."""

class Progress:
    def __init__(self) -> None: ...
    def record(self, stream: Stream) -> bool: ...
    def done(self) -> bool: ...

def wait_without_check(stream: Stream | None) -> None: ...
