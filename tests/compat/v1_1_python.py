import numpy as np

import twinmem


def arrays(stream):
    with twinmem.Array((2, 3), np.float32, order="F", kind="pinned", label="u", device=0) as u:
        assert (u.shape, u.dtype, u.nbytes, u.label) == ((2, 3), np.float32, 24, "u")
        assert isinstance(u.device, twinmem.DeviceView)
        u.host[...] = 4
        u.to_device(stream)
        u.to_host(stream, index=np.s_[0, 1:])
        stream.wait()
        with u.on_host("write") as host:
            host[...] = 5
        with u.on_device("read", stream):
            assert u.is_current("device")
        u.mark_modified("device")
        with u.on_host("read") as host:
            assert host.sum() == 30
    return u


def adoption():
    own = twinmem.adopt(np.arange(3), label="own")
    stats = twinmem.stats()
    assert isinstance(stats, twinmem.Stats) and stats.live_blocks >= 1 and own.host[2] == 2
    assert "own" in twinmem.report_table() and "blocks" in twinmem.report()
    own.release()


def raises(kind, call):
    try:
        call()
    except kind:
        return True
    return False


twinmem.initialize(copy_threads=2)
twinmem.start_report()
twinmem.set_device(twinmem.device_count() - 1)
twinmem.set_device(0)
assert twinmem.current_device() == 0 and twinmem.backend() in ("cpu", "sim", "cuda")
released = arrays(twinmem.Stream())
assert raises(twinmem.InvalidPointer, released.to_device) and issubclass(twinmem.InvalidPointer, twinmem.Error)
assert (
    issubclass(twinmem.OutOfMemory, MemoryError) and callable(twinmem.use_for_cupy) and callable(twinmem.use_for_torch)
)
adoption()
twinmem.synchronize()
twinmem.trim()
twinmem.finalize()
