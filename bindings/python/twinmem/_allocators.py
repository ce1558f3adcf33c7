"""Makes twinmem the device allocator of CuPy or PyTorch."""

from twinmem import _core
from twinmem._core import Error


def _require_cuda(library: str) -> None:
    if _core.backend() != "cuda":
        raise Error(f"twinmem: {library}'s kernels cannot use the memory of the {_core.backend()} backend")
    _core.expect_releases_with_no_stream()


def use_for_cupy() -> None:
    """Makes CuPy allocate its new arrays from twinmem's pools, so that they count in the budget and the report.

    Raises `Error` unless the backend is `cuda`.
    """
    _require_cuda("CuPy")
    import cupy

    from_pool = cupy.cuda.memory.CFunctionAllocator(0, _core.allocate_for_cupy, _core.release_for_cupy, _core).malloc
    current_stream = cupy.cuda.get_current_stream

    def allocate(size: int) -> object:
        # CuPy calls no allocator for zero bytes, and the default stream cannot be captured.
        if size and (stream := current_stream().ptr):
            _core.set_next_cupy_stream(stream)
        memory = from_pool(size)
        if not memory.ptr:
            _core.raise_last_failure()
        return memory

    cupy.cuda.set_allocator(allocate)


def use_for_torch() -> None:
    """Makes PyTorch allocate its tensors from twinmem's pools, so that they count in the budget and the report.

    PyTorch allows this only before its first use of the GPU. Raises `Error` unless the backend is `cuda`.
    """
    _require_cuda("PyTorch")
    from torch.cuda import memory

    allocator = memory.CUDAPluggableAllocator(_core.__file__, "twinmem_allocate_for_torch", "twinmem_release_for_torch")
    allocator.allocator().set_record_stream_fn(_core.record_stream_for_torch)
    memory.change_current_allocator(allocator)
