#!/usr/bin/env python3
"""Heat diffusion on a periodic square: mpirun -n 4 python -m mpi4py main.py. It uses CuPy on a GPU, and else NumPy."""

import argparse
import importlib
import math
import sys

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray
from PIL import Image, ImageOps

import twinmem
import twinmem.mpi

DIFFUSION_NUMBER = 0.2  # time step / spacing²
WAVES = ((1.0, 1, 1), (0.7, 2, -1), (0.5, 1, 4))  # an amplitude, and the periods along x and y


def exact(rows: range, columns: range, size: int, steps: int) -> NDArray[np.float64]:
    """Each step multiplies a plane wave by a known factor, so this is the scheme's own solution."""
    x, y = np.meshgrid(rows, columns, indexing="ij")
    total = np.zeros(x.shape)
    for amplitude, p, q in WAVES:
        factor = 1 - 4 * DIFFUSION_NUMBER * (math.sin(math.pi * p / size) ** 2 + math.sin(math.pi * q / size) ** 2)
        total += amplitude * factor**steps * np.cos(2 * np.pi * (p * x + q * y) / size)
    return total


def solve(square: MPI.Cartcomm, start: NDArray[np.float64], steps: int) -> NDArray[np.float64]:
    twinmem.mpi.select_device(square)
    on_gpu = twinmem.backend() == "cuda"
    xp = importlib.import_module("cupy" if on_gpu else "numpy")
    stream = None
    if on_gpu:
        twinmem.use_for_cupy()
        stream = xp.cuda.Stream(non_blocking=True).use()

    field = twinmem.Array([cells + 2 for cells in start.shape], label="temperature")
    field.host[...] = np.pad(start, 1)
    field.to_device(stream)
    u = xp.from_dlpack(field.device)
    with twinmem.mpi.HaloPlan(square, start.shape, ghost=1, corners=False).bind(field.device) as halo:
        for _ in range(steps):
            halo.enqueue(stream)
            around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
            u[1:-1, 1:-1] += DIFFUSION_NUMBER * (around - 4 * u[1:-1, 1:-1])
        field.to_host()
        halo.check()
    return field.host[1:-1, 1:-1]


def save(whole: NDArray[np.float64], path: str) -> None:
    shades = Image.fromarray(np.interp(whole, (whole.min(), whole.max()), (0, 255)).astype(np.uint8))
    ImageOps.colorize(shades, black="navy", mid="white", white="firebrick").resize((512, 512)).save(path)


def main() -> bool:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--size", type=int, default=256, help="cells along each edge")
    flags.add_argument("--steps", type=int, default=500)
    flags.add_argument("--picture", default="heat_python.png")
    options = flags.parse_args()
    if options.size < 8 or options.steps < 0:
        flags.error("--size is 8 or more, and --steps 0 or more")

    square = MPI.COMM_WORLD.Create_cart(MPI.Compute_dims(MPI.COMM_WORLD.size, 2), periods=[True, True])
    rows, columns = (
        range(options.size * here // shares, options.size * (here + 1) // shares)
        for here, shares in zip(square.coords, square.dims, strict=True)
    )
    mine = solve(square, exact(rows, columns, options.size, 0), options.steps)
    parts = square.gather((rows, columns, mine))
    if parts is None:
        return True

    whole = np.empty((options.size, options.size))
    for its_rows, its_columns, values in parts:
        whole[np.ix_(its_rows, its_columns)] = values
    error = np.abs(whole - exact(range(options.size), range(options.size), options.size, options.steps)).max()
    passed = bool(error < 1e-10)
    save(whole, options.picture)
    print(f"Largest error on {twinmem.backend()} {error:.1e}: {'PASSED' if passed else 'FAILED'}")
    print(f"Saved {options.picture}")
    return passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
