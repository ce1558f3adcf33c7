import gc

import numpy as np
import pytest

import twinmem


@pytest.fixture(autouse=True)
def no_block_is_left():
    gc.collect()
    gc.freeze()  # Scanning the imported modules again would take longer than most tests do.
    before = twinmem.stats().live_blocks
    yield
    gc.collect()
    assert twinmem.stats().live_blocks == before


@pytest.fixture
def xp():
    """The library whose arrays are on twinmem's device."""
    return pytest.importorskip("cupy") if twinmem.backend() == "cuda" else np


@pytest.fixture
def two_sides():
    if twinmem.backend() == "cpu":
        pytest.skip("a block has one address")
