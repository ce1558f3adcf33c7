import importlib
import sys

import twinmem

xp = importlib.import_module("cupy" if twinmem.backend() == "cuda" else "numpy")

u = twinmem.Array(1000, label="u")  # This allocates a host array and its mirror.
u.host[...] = 1
u.to_device()
on_gpu = xp.from_dlpack(u.device)  # This views the mirror, and copies nothing.
on_gpu *= 2
u.to_host()

print("sum =", u.host.sum())
sys.exit(0 if (u.host == 2).all() else "the mirror was not doubled")
