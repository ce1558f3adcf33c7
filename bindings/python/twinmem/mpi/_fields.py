"""Defines `Field`, and converts arrays to the fields of an exchange."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from twinmem import _mpi
from twinmem._mpi import Boundary, Scalar
from twinmem._operands import Operand, operand_of
from twinmem._options import parse_option
from twinmem.mpi._communicators import require_int32

_SCALARS = {np.dtype(name): scalar for name, scalar in Scalar.__members__.items() if scalar is not Scalar.opaque}
_SCALARS |= {np.dtype("complex64"): Scalar.float32, np.dtype("complex128"): Scalar.float64}


def scalar_of(dtype: np.dtype[Any]) -> Scalar:
    return _SCALARS.get(dtype, Scalar.opaque)


@functools.lru_cache
def _type_name(dtype: np.dtype[Any]) -> str | None:
    """Names a type that twinmem can only copy, for errors and for the ranks to compare. Plain bytes have no name."""
    if scalar_of(dtype) is not Scalar.opaque or (dtype.type is np.void and dtype.names is None):
        return None
    # A record array and a structured array of the same members have the same name.
    members = (
        dtype if dtype.fields is None else [(name, str(kind), at) for name, (kind, at, *_) in dtype.fields.items()]
    )
    return f"the dtype {members}" + ("" if dtype.isnative else ", in the other byte order")


@dataclasses.dataclass(frozen=True)
class Field:
    """Describes an `array`, ghosts included, of which a plan must know more than its shape and strides.

    The array's dimensions are the plan's axes, in any order in memory. One more dimension may hold components, and
    `component_axis` says whether that is the "last" or the "first". `centring` is "cell", "vertex", "face_x", "edge_x"
    and so on. `boundaries` maps an axis to the rules for its lower and its upper wall.
    """

    array: object
    _: dataclasses.KW_ONLY
    centring: str = "cell"
    component_axis: str = "last"
    boundaries: Mapping[int, tuple[Boundary, Boundary]] = dataclasses.field(default_factory=dict)


def convert_field(position: int, given: object) -> tuple[Operand, _mpi.Field]:
    field = given if isinstance(given, Field) else Field(given)
    operand = operand_of(f"field {position}", field.array)
    layout = operand.layout
    if not 1 <= len(layout.shape) <= 4:
        raise ValueError(
            f"twinmem: field {position} has the shape {layout.shape}, not 1 to 3 axes and perhaps its components"
        )
    native = _mpi.field(
        operand.address,
        layout.dtype.itemsize,
        scalar_of(layout.dtype),
        layout.dtype.kind == "c",
        _type_name(layout.dtype),
        layout.shape,
        [max(stride // layout.dtype.itemsize, 1) for stride in layout.strides],
        parse_option("centring", field.centring, _mpi.Centring),
        parse_option("component_axis", field.component_axis, _mpi.ComponentAxis),
    )
    for axis, rules in field.boundaries.items():
        if (
            not isinstance(rules, tuple | list)
            or len(rules) != 2
            or not all(isinstance(rule, Boundary) for rule in rules)
        ):
            raise TypeError(f"twinmem: field {position} needs two of `Boundary` for axis {axis}, not {rules!r}")
        native = native.boundary(require_int32("boundaries", axis), *rules)
    return operand, native
