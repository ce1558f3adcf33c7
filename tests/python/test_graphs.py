"""Events and graphs. Those with bound exchanges are in the tests that run under mpirun."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

import twinmem

on_a_gpu = pytest.mark.skipif(twinmem.backend() != "cuda", reason="needs a GPU")
records = pytest.mark.skipif(twinmem.backend() == "cpu", reason="the function runs at each launch")


def on_device(xp, u):
    return xp.from_dlpack(u.device).tolist()


def test_an_event_follows_a_streams_work(two_sides, xp):
    u, stream, later, event = twinmem.Array(4), twinmem.Stream(), twinmem.Stream(), twinmem.Event()
    host = u.host  # This view waits for nothing.
    assert event.done()
    for value, wait in enumerate((event.wait, lambda: event.order(None), lambda: (event.order(later), later.wait()))):
        xp.from_dlpack(u.device)[...] = value + 1
        twinmem.synchronize()
        u.to_host(stream)
        event.record(stream)
        wait()
        assert host.tolist() == [value + 1] * 4 and event.done()


def test_each_launch_has_fresh_data_and_keeps_its_place_among_an_arrays_syncs(two_sides, xp):
    u, stream, other = twinmem.Array(4), twinmem.Stream(), twinmem.Stream()
    graph = twinmem.Graph(stream, lambda: u.to_device(stream))
    for value, on in enumerate((stream, other, other.ptr, None)):
        u.host[...] = value
        graph.launch(on)
        u.host[...] = -1  # This waits for the launch.
        assert on_device(xp, u) == [value] * 4


def test_a_launch_follows_an_arrays_earlier_syncs():
    u, stream, other = twinmem.Array(4), twinmem.Stream(), twinmem.Stream()
    u.host[...] = 0
    u.to_device()
    graph = twinmem.Graph(stream, lambda: u.to_host(stream))
    u.host[...] = 7
    u.to_device(other)
    graph.launch(stream)
    assert u.host.tolist() == [7] * 4


def test_the_function_runs_once_except_on_cpu():
    calls, stream = [], twinmem.Stream()
    graph = twinmem.Graph(stream, lambda: calls.append(None))
    for _ in range(3):
        graph.launch(stream)
    assert len(calls) == (3 if twinmem.backend() == "cpu" else 1)


def test_events_fork_and_join_streams_on_which_an_arrays_syncs_stay_in_order():
    u, stream, side, end = twinmem.Array(1 << 20), twinmem.Stream(), twinmem.Stream(), twinmem.Event()

    def work():
        fork, join = twinmem.Event(), twinmem.Event()
        fork.record(stream)
        fork.order(side)
        u.to_device(stream)
        u.to_host(side)
        join.record(side)
        join.order(stream)
        end.record(stream)

    graph, host = twinmem.Graph(stream, work), u.host
    for value in range(1, 4):
        host[...] = value
        graph.launch(stream)
        end.wait()
        assert (host == value).all()


@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt])
def test_an_exception_comes_out_as_it_was_raised(xp, kind):
    u, stream, error = twinmem.Array(4), twinmem.Stream(), [kind("mine")]

    def work():
        u.to_device(stream)
        raise error[0]

    with pytest.raises(kind) as raised:
        twinmem.Graph(stream, work).launch(stream)
    assert raised.value is error.pop() and raised.traceback[-1].name == "work" and gc.isenabled()
    u.host[...] = 3
    twinmem.Graph(stream, lambda: u.to_device(stream)).launch(stream)
    assert on_device(xp, u) == [3] * 4


@records
@pytest.mark.parametrize(
    "call",
    [
        lambda u, stream: u.host,
        lambda u, stream: u.to_host(),
        lambda u, stream: u.to_host(twinmem.Stream()),
        lambda u, stream: u.on_device("read", stream).__enter__(),
        lambda u, stream: u.release(),
        lambda u, stream: stream.wait(),
        lambda u, stream: twinmem.Event().wait(),
        lambda u, stream: twinmem.Graph(stream, print),
    ],
)
def test_what_cannot_be_replayed_is_refused(call):
    u, stream = twinmem.Array(4), twinmem.Stream()
    with pytest.raises(twinmem.Error, match="Graph"):
        twinmem.Graph(stream, lambda: call(u, stream))
    stream.wait()


def test_bad_arguments_are_named():
    stream = twinmem.Stream()
    with pytest.raises(TypeError, match="not a function"):
        twinmem.Graph(stream, None)
    for call in (twinmem.Event().record, twinmem.Event().order, twinmem.Graph(stream, list).launch):
        with pytest.raises(TypeError, match="not a stream"):
            call("stream")
    if twinmem.backend() != "cpu":
        with pytest.raises(twinmem.Error, match="needs a stream"):
            twinmem.Graph(None, list)


def test_a_launch_refuses_a_released_array():
    arrays, stream = [twinmem.Array(4, label="u")], twinmem.Stream()
    graph = twinmem.Graph(stream, lambda: arrays[0].to_device(stream))
    graph.launch(stream)
    arrays[0].release()
    with pytest.raises(twinmem.InvalidPointer, match="released"):
        graph.launch(stream)
    stream.wait()


@records
def test_a_graph_keeps_an_array_that_its_function_no_longer_names():
    arrays, stream = [twinmem.adopt(np.arange(4.0), kind="pinned")], twinmem.Stream()
    graph, address = twinmem.Graph(stream, lambda: arrays[0].to_device(stream)), arrays[0].device.ptr
    blocks = twinmem.stats().live_blocks
    arrays.clear()
    graph.launch()
    assert twinmem.stats().live_blocks == blocks and twinmem.Array(4).device.ptr != address


@records
def test_an_array_that_is_local_to_the_function_is_not_kept():
    stream, blocks = twinmem.Stream(), twinmem.stats().live_blocks
    graph = twinmem.Graph(stream, lambda: twinmem.Array(4).to_host(stream))
    assert twinmem.stats().live_blocks == blocks
    graph.launch()


@records
def test_the_garbage_collector_frees_no_array_in_the_function():
    stream, cycle, alive = twinmem.Stream(), [twinmem.Array(4)], []
    cycle.append(cycle)
    array, garbage = weakref.ref(cycle[0]), [cycle]
    del cycle

    def work():
        garbage.clear()
        lists = [[] for _ in range(500_000)]
        alive.append(array() is not None and bool(lists))

    twinmem.Graph(stream, work).launch()
    assert alive == [True]


def test_a_solver_that_holds_its_own_graph_is_collected():
    class Solver:
        def __init__(self):
            self.u, self.stream = twinmem.Array(4), twinmem.Stream()
            self.graph = twinmem.Graph(self.stream, self.step)
            self.graph.launch()

        def step(self):
            self.u.to_device(self.stream)

    blocks = twinmem.stats().live_blocks
    Solver()
    gc.collect()
    assert twinmem.stats().live_blocks == blocks


KERNELS = {
    "cupy": """
import cupy as xp, twinmem
twinmem.use_for_cupy()
stream = xp.cuda.Stream(non_blocking=True).use()
""",
    "torch": """
import torch as xp, twinmem
twinmem.use_for_torch()
xp.cuda.set_stream(stream := xp.cuda.Stream())
""",
}

STEPS = """
field = twinmem.Array(1 << 20)
field.host[...] = 0
field.to_device(stream)
def step():
    u = xp.from_dlpack(field.device)
    u[...] = (u + 1) * 2
    field.to_host(stream)
step()  # The library loads its kernels outside the graph.
graph = twinmem.Graph(stream, step)
later = [xp.zeros_like(xp.from_dlpack(field.device)) for _ in range(8)]
for _ in range(3):
    graph.launch(stream)
assert (field.host == 30).all() and not any(bool(array.any()) for array in later)
"""


@on_a_gpu
@pytest.mark.parametrize("library", KERNELS)
def test_a_graph_replays_kernels_and_keeps_their_temporaries(library):
    pytest.importorskip(library)
    subprocess.run([sys.executable, "-c", KERNELS[library] + STEPS], check=True, timeout=120)


@on_a_gpu
def test_a_dropped_graph_keeps_its_kernels_arrays_until_it_has_run(xp):
    spin = xp.RawKernel(
        'extern "C" __global__ void spin(int* u) { for (auto t = clock64(); clock64() - t < 1 << 29;); }', "spin"
    )
    stream, u = xp.cuda.Stream(non_blocking=True), xp.zeros(1, "i4")
    array = weakref.ref(u)
    with stream:
        spin((1,), (1,), (u,))  # CuPy loads the kernel outside the graph.
        twinmem.Graph(stream, lambda u=u: spin((1,), (1,), (u,))).launch(stream)
    del u
    assert array() is not None
    stream.synchronize()
    gc.collect()
    assert array() is None
