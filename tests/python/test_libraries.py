import ctypes
import subprocess
import sys

import pytest

import twinmem
from twinmem import _core

on_a_gpu = pytest.mark.skipif(twinmem.backend() != "cuda", reason="needs a GPU")


def uploading(value, stream):
    u = twinmem.Array((1024, 2048), "float32")
    u.host[...] = value
    u.to_device(stream)
    return u


def test_pytorch_sees_both_sides():
    torch = pytest.importorskip("torch")
    u = uploading(3, twinmem.Stream())
    tensor = torch.from_dlpack(u.device)
    assert tensor.data_ptr() == u.device.ptr and tensor[-1, -1] == 3
    tensor += 1
    u.to_host()
    assert torch.from_dlpack(u.host)[0, 0] == 4


def test_jax_sees_both_sides():
    jnp = pytest.importorskip("jax.numpy")
    u = uploading(3, twinmem.Stream())
    array = jnp.from_dlpack(u.device)
    assert array.unsafe_buffer_pointer() == u.device.ptr and array[-1, -1] == 3
    assert jnp.from_dlpack(u.host).unsafe_buffer_pointer() == u.host.ctypes.data
    kept, blocks = jnp.asarray(u.device), twinmem.stats().live_blocks
    del array, u
    assert twinmem.stats().live_blocks == blocks and kept[0, 0] == 3


@on_a_gpu
def test_a_consumers_stream_follows_the_upload_and_is_covered(xp):
    stream = twinmem.Stream()
    u = uploading(3, stream)
    with xp.cuda.Stream(non_blocking=True), u.on_device(stream=stream) as view:
        for _ in range(100):
            xp.from_dlpack(view)[...] += 1
    with u.on_host("read") as host:
        assert (host == 103).all()
    assert u.device.__cuda_array_interface__["stream"] != 0


@on_a_gpu
@pytest.mark.parametrize(
    ("library", "allocation"), [("cupy", "cupy.ones({})"), ("torch", "torch.ones({}, device='cuda')")]
)
def test_a_library_allocates_from_twinmem(library, allocation):
    pytest.importorskip(library)
    program = f"""
import twinmem, {library}
twinmem.initialize(device_budget="64 MiB")
twinmem.use_for_{library}()
u = {allocation.format(1000)}
assert twinmem.stats().live_blocks == 1 and u.sum() == 1000
try:
    {allocation.format(1 << 26)}
except (MemoryError, RuntimeError) as error:
    print(error)
"""
    assert "budget" in subprocess.check_output([sys.executable, "-c", program], text=True)


@pytest.mark.skipif(twinmem.backend() == "cuda", reason="it is allowed there")
def test_a_gpu_library_gets_no_simulated_memory():
    for use in (twinmem.use_for_cupy, twinmem.use_for_torch):
        with pytest.raises(twinmem.Error, match=f"the {twinmem.backend()} backend"):
            use()


def test_the_allocators_have_the_signatures_that_their_callers_use():
    address, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    for_cupy = ctypes.CFUNCTYPE(address, address, size, number)(_core.allocate_for_cupy)
    module = ctypes.CDLL(_core.__file__)
    for_torch = ctypes.CFUNCTYPE(address, size, number, address)(("twinmem_allocate_for_torch", module))
    first, second = for_cupy(None, 24, 0), for_torch(40, 0, None)
    assert first % 512 == second % 512 == 0
    assert {"CuPy", "PyTorch"} <= {row["label"] for row in twinmem.report()["blocks"]}
    ctypes.CFUNCTYPE(None, address, address, number)(_core.release_for_cupy)(None, first, 0)
    ctypes.CFUNCTYPE(None, address, size, number, address)(("twinmem_release_for_torch", module))(second, 40, 0, None)
    assert for_cupy(None, 1 << 50, 0) is None
    with pytest.raises(twinmem.OutOfMemory):
        _core.raise_last_failure()
