"""Defines `Field`, and converts arrays to the fields of an exchange."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from twinmem import _mpi
from twinmem._mpi import Boundary, Scalar
from twinmem._operands import Operand, operand_of, require_no_overlap
from twinmem._options import parse_option
from twinmem.mpi._communicators import require_int32
from twinmem.mpi._grids import values_of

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

    The array's first dimensions are the plan's axes, in any order in memory, and any others hold components. If
    `component_axis` is "first" and not "last", the components come before the axes. An array with fewer dimensions than
    the plan has axes is a surface field.

    `dimensions` instead names each dimension by a letter: "x", "y" and "z" for the axes 0, 1 and 2, and "c" for
    components. So "czyx" describes `q[tracer, k, j, i]`, and "yx" describes `ps[j, i]`. `order` names the axes by their
    strides, and lists them from the fastest in memory to the slowest; an empty array counts as in C order. An array
    has at most 7 dimensions.

    `centring` is "cell", "vertex", "face_x", "edge_x" and so on. `boundaries` maps an axis to the rules for its lower
    and its upper wall.

    Where a rank has patches, `array` may be a list with an array for each patch, which is empty if it has none. The
    arrays have one dtype, and are all on the host or all on the device.
    """

    array: object
    _: dataclasses.KW_ONLY
    centring: str = "cell"
    component_axis: str = "last"
    dimensions: str | None = None
    order: Sequence[int] | None = None
    boundaries: Mapping[int, tuple[Boundary, Boundary]] = dataclasses.field(default_factory=dict)


def listed(given: object) -> Sequence[object]:
    """Returns the items of an argument that takes one item, or a list or a tuple of them."""
    return given if isinstance(given, list | tuple) else [given]


def _convert_array(operand: Operand) -> _mpi.Field:
    layout = operand.layout
    if not 1 <= len(layout.shape) <= _mpi.max_dimensions:
        raise ValueError(
            f"twinmem: {operand.name} has the shape {layout.shape}, not 1 to {_mpi.max_dimensions} dimensions"
        )
    strides = [max(stride // layout.dtype.itemsize, 1) for stride in layout.strides]
    if 0 in layout.shape:
        # NumPy gives an empty array strides of zero, by which `order` could not tell its dimensions apart.
        strides = [2**axis for axis in reversed(range(len(layout.shape)))]
    return _mpi.field(
        operand.address,
        layout.dtype.itemsize,
        scalar_of(layout.dtype),
        layout.dtype.kind == "c",
        _type_name(layout.dtype),
        layout.shape,
        strides,
    )


def _convert_arrays(name: str, given: object, writes: bool) -> tuple[list[Operand], _mpi.Field]:
    if not isinstance(given, list | tuple):
        operand = operand_of(name, given, writes=writes)
        return [operand], _convert_array(operand)
    operands = [operand_of(f"patch {patch} of {name}", array, writes=writes) for patch, array in enumerate(given)]
    for operand in operands:
        if operand.layout.dtype != (first := operands[0].layout.dtype):
            raise TypeError(f"twinmem: {operand.name} has the dtype {operand.layout.dtype}, but patch 0 has {first}")
    return operands, _mpi.patch_field([_convert_array(operand) for operand in operands])


def convert_field(name: str, given: object, *, writes: bool = True) -> tuple[list[Operand], _mpi.Field]:
    """Returns the arrays of a field, which errors call `name`, and the field."""
    field = given if isinstance(given, Field) else Field(given)
    operands, native = _convert_arrays(name, field.array, writes)
    native = native.centred(parse_option("centring", field.centring, _mpi.Centring))
    native = native.components(1, parse_option("component_axis", field.component_axis, _mpi.ComponentAxis))
    if field.dimensions is not None:
        if not isinstance(field.dimensions, str):
            raise TypeError(f'twinmem: {name} has the dimensions {field.dimensions!r}, not letters such as "zyx"')
        native = native.dimensions(field.dimensions)
    if field.order is not None:
        order = [require_int32("order", axis) for axis in values_of("order", field.order)]
        native = native.order([*order, *range(len(order), 3)])
    if not isinstance(field.boundaries, Mapping):
        raise TypeError(f"twinmem: {name} needs boundaries such as {{axis: (lower, upper)}}, not {field.boundaries!r}")
    for axis, rules in field.boundaries.items():
        if (
            not isinstance(rules, tuple | list)
            or len(rules) != 2
            or not all(isinstance(rule, Boundary) for rule in rules)
        ):
            raise TypeError(f"twinmem: {name} needs two of `Boundary` for axis {axis}, not {rules!r}")
        native = native.boundary(require_int32("boundaries", axis), *rules)
    return operands, native


def convert_fields(given: object) -> tuple[list[Operand], list[_mpi.Field]]:
    """Returns the arrays of a field or a list of fields that a call writes, and the fields."""
    pairs = [convert_field(f"field {position}", field) for position, field in enumerate(listed(given))]
    operands = [operand for arrays, _ in pairs for operand in arrays]
    require_no_overlap(operands)
    return operands, [native for _, native in pairs]
