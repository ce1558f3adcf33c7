"""Defines `Domain` and `Patch`, and converts arguments that have a value for each axis."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from twinmem import _mpi
from twinmem.mpi._communicators import require_int32


@dataclasses.dataclass(frozen=True)
class Domain:
    """Describes a grid that has `cells` along each of 1 to 3 axes. Every rank passes the same domain.

    `ghost` is the number of ghost layers around each patch, and `periodic` says whether an axis wraps around. Each is
    given for each axis, or once for all. `corners` says whether edges and corners are exchanged too.
    """

    cells: Sequence[SupportsIndex]
    ghost: SupportsIndex | Sequence[SupportsIndex] = 1
    _: dataclasses.KW_ONLY
    periodic: bool | Sequence[bool] = False
    corners: bool = True


@dataclasses.dataclass(frozen=True)
class Patch:
    """Describes a box of `cells`, ghosts not included, whose lowest cell has the index `first` in the domain."""

    first: Sequence[int]
    cells: Sequence[int]

    @property
    def slices(self) -> tuple[slice, ...]:
        """Returns the index of the patch's cells in an array of the whole domain that has no ghosts."""
        return tuple(slice(first, first + count) for first, count in zip(self.first, self.cells, strict=True))


def values_of(what: str, given: object, axes: int | None = None) -> list[Any]:
    """Returns a value for each axis, from a sequence or from one value for all."""
    values = np.array(given, dtype=object)
    if values.ndim == 0:
        return [values.item()] * (axes or 1)
    if values.ndim != 1 or not 1 <= len(values) <= 3 or axes not in (None, len(values)):
        raise ValueError(f"twinmem: {what} is {given!r}, but needs a value for each of {axes or '1 to 3'} axes")
    return list(values)


def integers_of(what: str, given: object, axes: int, unused: int = 0) -> list[int]:
    """Returns an integer for each of `axes` axes, and then `unused` for each of the others of three."""
    return [require_int32(what, value) for value in values_of(what, given, axes)] + [unused] * (3 - axes)


def flags_of(what: str, given: object, axes: int) -> list[bool]:
    flags = values_of(what, given, axes)
    if any(flag not in (False, True) for flag in flags):
        raise ValueError(f"twinmem: {what} is {given!r}, but takes True or False")
    return [bool(flag) for flag in flags] + [False] * (3 - axes)


def convert_domain(domain: Domain) -> tuple[int, _mpi.Domain]:
    """Returns the domain's number of axes, and the domain."""
    if not isinstance(domain, Domain):
        raise TypeError(f"twinmem: the domain is a {type(domain).__name__}, not a `Domain`")
    axes = len(values_of("cells", domain.cells))
    cells, ghost = integers_of("cells", domain.cells, axes, 1), integers_of("ghost", domain.ghost, axes)
    return axes, _mpi.Domain(axes, cells, ghost, flags_of("periodic", domain.periodic, axes), bool(domain.corners))


def convert_patches(
    given: Patch | Iterable[Patch], axes: int, name: str = "patch"
) -> list[tuple[list[int], list[int]]]:
    patches = []
    for number, patch in enumerate(given if isinstance(given, Iterable) else [given]):
        if not isinstance(patch, Patch):
            raise TypeError(f"twinmem: {name} {number} is a {type(patch).__name__}, not a `Patch`")
        first = integers_of(f"`first` of {name} {number}", patch.first, axes)
        patches.append((first, integers_of(f"`cells` of {name} {number}", patch.cells, axes, 1)))
    return patches


def slices_of(box: _mpi.Box, axes: int) -> tuple[slice, ...]:
    return Patch(box.first, box.count).slices[:axes]
