"""Every member of the core's enumerations reaches the library with its own meaning, or comes back unchanged."""

import pytest

import twinmem
from twinmem import _core

SIDES_ARE_ONE = {"aligned": False, "pinned": False, "unified": True, "mapped": True, "system": True}


@pytest.mark.parametrize("kind", _core.Kind.__members__)
def test_kinds(kind):
    if twinmem.backend() != "sim":
        pytest.skip("only sim has every kind, each with its own sides")
    block = twinmem.Array(1, kind=kind)._storage.live_block()
    assert block.kind.name == kind
    assert (block.host == 0, block.device == 0) == (kind == "device", kind == "host_only")
    assert kind in ("device", "host_only") or (block.host == block.device) == SIDES_ARE_ONE[kind]


@pytest.mark.parametrize("access", _core.Access.__members__)
def test_sides_and_accesses(access, two_sides):
    copied, device_stays_current = {"read": (8, True), "write": (0, False), "read_write": (8, False)}[access]
    array = twinmem.Array(1)
    array.mark_modified("device")
    before = twinmem.stats().bytes_to_host
    with array.on_host(access):
        assert twinmem.stats().bytes_to_host - before == copied
    current = {side: array.is_current(side) for side in _core.Side.__members__}
    assert current == {"host": True, "device": device_stays_current}
