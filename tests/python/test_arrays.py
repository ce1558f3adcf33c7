import copy
import ctypes
import os
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import twinmem


@pytest.mark.parametrize("order", ["C", " f "])
@pytest.mark.parametrize("dtype", [np.float32, np.complex128, np.int8, bool, np.float16])
def test_values_go_to_the_device_and_back(xp, order, dtype):
    values = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype)
    u = twinmem.Array((2, 3, 4), dtype, order=order)
    assert u.host.flags[order.strip().upper()] and u.nbytes == values.nbytes
    u.host[...] = values
    u.to_device()
    on_device = xp.from_dlpack(u.device)
    assert on_device.tolist() == values.tolist()
    on_device[1, 2] = values[1, 2] = 1
    u.to_host()
    assert (u.host == values).all()


def test_a_part_is_synced_exactly(xp, two_sides):
    u = twinmem.Array((4, 6))
    u.host[...] = 0
    xp.from_dlpack(u.device)[...] = 1
    expected = np.zeros((4, 6))
    for index in (np.s_[1:3, ::-2], np.s_[0, 0], 3, np.s_[2:2], np.s_[None, ..., 2]):
        u.to_host(index=index)
        expected[index] = 1
        assert (u.host == expected).all()
    with pytest.raises(TypeError, match="integers and slices"):
        u.to_host(index=[0, 2])


@pytest.mark.parametrize("shape", [0, (3, 0), (), np.int64(3), [2, 2]])
def test_any_shape_works(xp, shape):
    u = twinmem.Array(shape)
    u.host[...] = 2
    u.to_device()
    with u.on_device("read") as view:
        assert xp.from_dlpack(view).tolist() == np.full(shape, 2).tolist()


def test_structures_are_mirrored_but_not_exported():
    u = twinmem.Array(3, np.dtype([("id", "i1"), ("x", "f8")], align=True))
    u.host["x"] = 1.5
    u.to_device()
    u.to_host()
    assert u.host["x"].tolist() == [1.5] * 3 and u.host.dtype == u.dtype
    with pytest.raises(BufferError, match="no type"):
        u.device.__dlpack__()


def test_both_sides_follow_pending_work(xp):
    u, first, second = twinmem.Array(1 << 20), twinmem.Stream(), twinmem.Stream()
    for value, take in enumerate((xp.from_dlpack, xp.asarray)):
        u.host[...] = value
        u.to_device(first)
        assert take(u.device)[-1] == value
    u.host[...] = 7
    u.to_device(first)
    u.to_host(second.ptr)
    assert u.host[-1] == 7
    xp.from_dlpack(u.device)[...] = 8
    twinmem.synchronize()
    u.to_host(first)
    assert u.host[-1] == 8


@pytest.mark.parametrize("way", ["host", "dlpack", "interface"])
def test_memory_lives_until_its_consumer_lets_go(xp, way):
    before = twinmem.stats().live_blocks
    with twinmem.Array(100, label="u") as u:
        view = u.device
        kept = u.host if way == "host" else xp.from_dlpack(view) if way == "dlpack" else xp.asarray(u.device)
    kept[...] = 3
    assert twinmem.stats().live_blocks == before + 1 and kept.sum() == 300
    del kept
    assert twinmem.stats().live_blocks == before
    for use in (lambda: u.host, lambda: u.device, u.to_host, view.__dlpack__, u.on_host().__enter__):
        with pytest.raises(twinmem.InvalidPointer, match="'u' has been released"):
            use()


def test_tracked_access_moves_only_what_is_stale(xp, two_sides):
    u = twinmem.Array(100, label="u")
    start = twinmem.stats()
    with u.on_host("Write") as host:
        host[...] = 1
    for _ in range(3):
        with u.on_device("read-write") as view:
            xp.from_dlpack(view)[...] += 1
    assert not u.is_current("host")
    with u.on_host("read") as host:
        assert host[0] == 4 and not host.flags.writeable
    now = twinmem.stats()
    assert (now.bytes_to_device - start.bytes_to_device, now.bytes_to_host - start.bytes_to_host) == (800, 800)
    u.host[0] = 9
    u.mark_modified("host")
    with u.on_device("read", twinmem.Stream()) as view:
        assert xp.from_dlpack(view)[0] == 9
    with pytest.raises(twinmem.InvalidPointer, match="ended with"):
        xp.from_dlpack(view)


def test_an_adopted_array_is_kept_alive_and_shared(xp):
    own = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    u, alive = twinmem.adopt(own, label="own"), weakref.ref(own)
    u.to_device()
    xp.from_dlpack(u.device)[0, 1] = -1
    u.to_host()
    assert own.tolist() == [[0, -1, 2], [3, 4, 5]]
    with pytest.raises(twinmem.InvalidPointer, match="'own'"):
        twinmem.adopt(own[:, 1:])
    del own
    assert alive() is not None
    u.release()
    assert alive() is None


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: twinmem.Array((2, -1)), ValueError, "negative"),
        (lambda: twinmem.Array(2.5), TypeError, "float"),
        (lambda: twinmem.Array((1 << 40, 1 << 40)), MemoryError, "overflows"),
        (lambda: twinmem.Array(1 << 50, kind="device"), twinmem.OutOfMemory, "twinmem"),
        (lambda: twinmem.Array(2, object), TypeError, "dtype object"),
        (lambda: twinmem.Array(2, kind="pined"), ValueError, "one of aligned, pinned"),
        (lambda: twinmem.Array(2, device=99), twinmem.Error, "99"),
        (lambda: twinmem.Array(2, kind="Device").host, twinmem.InvalidPointer, "no host side"),
        (lambda: twinmem.Array(2, kind="HostOnly").to_device(), twinmem.InvalidPointer, "no device side"),
        (lambda: twinmem.Array(2).to_device("fast"), TypeError, "not a stream"),
        (lambda: twinmem.Array(2).to_device(twinmem.Array(2).device), TypeError, "not a stream"),
        (lambda: copy.copy(twinmem.Array(2)), TypeError, "copied"),
        (lambda: twinmem.adopt([1, 2]), TypeError, "not list"),
        (lambda: twinmem.adopt(np.frombuffer(b"12345678"), label="b"), ValueError, "'b' is read-only"),
        (lambda: twinmem.adopt(np.zeros(8)[::2]), ValueError, "not contiguous"),
        (lambda: twinmem.initialize(device_buget="1G"), twinmem.Error, "device_buget"),
    ],
)
def test_a_mistake_is_named(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()


def test_the_report_is_data_and_a_table():
    twinmem.start_report()
    with twinmem.Array(1000, label="prüfen <1>"):
        assert [row["live_blocks"] for row in twinmem.report()["blocks"] if row["label"] == "prüfen <1>"] == [1]
        assert "prüfen <1>" in twinmem.report_table()


def test_the_report_has_the_lines_of_the_script():
    twinmem.start_report()
    first = sys._getframe().f_lineno + 1
    with twinmem.Array(1000, label="lines") as u:
        u.to_host()
        rows = [row.split() for row in twinmem.report_table().splitlines()]
    assert ["lines", f"test_arrays.py:{first}"] in [row[:2] for row in rows]
    if twinmem.backend() != "cpu":
        assert [f"test_arrays.py:{first + 1}", "lines", "down"] in [row[:3] for row in rows]
        assert [f"test_arrays.py:{first + 1}", "1"] in [row[:2] for row in rows]  # This row is the wait.


def test_cpp_in_the_process_has_the_same_registry():
    library = ctypes.CDLL("libtwinmem.so.4")
    library.twinmem_device_ptr.restype = ctypes.c_void_p
    u = twinmem.Array(8)
    assert library.twinmem_device_ptr(ctypes.c_void_p(u.host.ctypes.data)) == u.device.ptr


def test_threads_work_side_by_side():
    results = []

    def work(value):
        stream = twinmem.Stream()
        for _ in range(50):
            with twinmem.Array(1000) as u:
                u.host[...] = value
                u.to_device(stream)
                u.to_host(stream)
                results.append(u.host.sum() == 1000 * value)

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [True] * 200


def test_a_thread_that_reads_hides_no_work_from_another(xp):
    u, stream, done = twinmem.Array(4), twinmem.Stream(), threading.Event()
    on_device = xp.from_dlpack(u.device)

    def read():
        while not done.wait(1e-5):
            assert u.host.shape == (4,)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for value in range(2000):
            on_device[0] = value
            twinmem.synchronize()
            u.to_host(stream)
            assert u.host[0] == value
    finally:
        done.set()
        reader.join()


@pytest.mark.skipif(twinmem.backend() != "sim", reason="only sim can tell a bad handle")
def test_a_refused_stream_leaves_the_array_usable():
    u = twinmem.Array(4)
    u.host[...] = 1
    with pytest.raises(twinmem.Error):
        u.to_device(12345)
    u.to_device()
    assert u.host.sum() == 4


def test_settings_apply_and_exit_is_quiet():
    program = """
import threading, time, twinmem
twinmem.initialize(backend="SIM", device_budget="8 MiB", check=True)
stream, u = twinmem.Stream(), twinmem.Array(1000)
u.host[...] = 0
u.to_device(stream)
try:
    twinmem.Array(1 << 21)
except MemoryError:
    print(twinmem.backend())
threading.Thread(target=lambda: any(twinmem.report_table() is None for _ in iter(int, 1)), daemon=True).start()
time.sleep(0.05)
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TWINMEM_")}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("sim\n", "")


def test_adopt_refuses_an_array_that_is_not_its_bytes():
    with pytest.raises(TypeError, match="masked"):
        twinmem.adopt(np.ma.masked_equal([1.0, 2.0], 2))
    with pytest.raises(ValueError, match="only the members"):
        twinmem.adopt(np.zeros(4, [("x", "f8"), ("rho", "f8")])[["rho"]])


def test_a_mark_drops_no_values(two_sides):
    u = twinmem.Array(4)
    u.mark_modified("device")
    with pytest.raises(twinmem.Error):
        u.mark_modified("host")
    assert u.is_current("device") and not u.is_current("host")


def test_an_empty_setting_is_unset(tmp_path):
    program = "import twinmem; twinmem.initialize(backend='sim', copy_threads='', trace=None); twinmem.Array(4)"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
