"""CUDA graphs of PyTorch and CuPy, with twinmem as their allocator. Each program has a process to itself."""

import subprocess
import sys

import pytest

import twinmem

pytestmark = pytest.mark.skipif(twinmem.backend() != "cuda", reason="needs a GPU")

# Each of these defines ones, zeros, synchronize and capture, which returns a graph's launch and its work's result.
LIBRARIES = {
    "torch": """
import torch, twinmem
twinmem.use_for_torch()
ones = lambda: torch.ones(1 << 20, device="cuda")
zeros = lambda: torch.zeros(1 << 20, device="cuda")
synchronize = torch.cuda.synchronize
def capture(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    return graph.replay, result
""",
    "cupy": """
import cupy, twinmem
twinmem.use_for_cupy()
ones = lambda: cupy.ones(1 << 20, "float32")
zeros = lambda: cupy.zeros(1 << 20, "float32")
synchronize = cupy.cuda.runtime.deviceSynchronize
def capture(work):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        result = work()
        graph = stream.end_capture()
    return graph.launch, result
""",
}

COMMON = """
import gc, time
def reserved_mib():
    gc.collect()
    synchronize()
    twinmem.trim()
    return twinmem.stats().reserved_bytes >> 20
def spoils_new_arrays(launch):
    later = [zeros() for _ in range(40)]
    synchronize()
    launch()
    synchronize()
    return any(bool(array.any()) for array in later)
x = ones()
x += (x + 1) * 0
synchronize()
"""

PROGRAMS = {
    "temporaries": """
launch, y = capture(lambda: (x + 665) * 2)
assert not any(spoils_new_arrays(launch) for _ in range(5))
assert y[-1] == 1332
""",
    "a_result_that_is_freed": """
launch, y = capture(lambda: x + 1)
del y
assert not any(spoils_new_arrays(launch) for _ in range(5))
""",
    "an_older_array_that_is_freed": """
older = [ones()]
synchronize()
def work():
    older[0] += x + 1
    older.clear()
launch, _ = capture(work)
assert not any(spoils_new_arrays(launch) for _ in range(5))
""",
    "memory_is_reused_and_comes_back": """
def work():
    y = x
    for _ in range(200):
        y = y + 1
    return y
before = reserved_mib()
launch, y = capture(work)
assert reserved_mib() <= before + 64
launch()
synchronize()
assert y[-1] == 201
del launch, y
deadline = time.monotonic() + 5  # CUDA reports a graph's end from a thread of its own
while reserved_mib() > before + 2 and time.monotonic() < deadline:
    time.sleep(0.01)
assert reserved_mib() <= before + 2  # PyTorch keeps its random number generator's state
""",
}


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_graph_keeps_the_memory_that_it_uses(library: str, program: str) -> None:
    pytest.importorskip(library)
    subprocess.run([sys.executable, "-c", LIBRARIES[library] + COMMON + PROGRAMS[program]], check=True, timeout=120)
