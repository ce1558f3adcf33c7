import ast
import pathlib

import pytest


def declared(body):
    for node in body:
        match node:
            case ast.ClassDef(name=name) | ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name, node
            case ast.Assign(targets=[ast.Name(id=name)]):
                yield name, node


def public(names):
    return {name for name in names if not name.startswith("_")}


@pytest.mark.parametrize("name", ["twinmem._core", "twinmem._mpi"])
def test_a_stub_has_its_modules_names(name):
    module = pytest.importorskip(name)
    stub = pathlib.Path(module.__file__).with_name(name.removeprefix("twinmem.") + ".pyi")
    nodes = dict(declared(ast.parse(stub.read_text()).body))
    assert public(nodes) == public(vars(module))
    for member in public(nodes):
        if isinstance(nodes[member], ast.ClassDef):
            found = getattr(module, member)
            assert public(dict(declared(nodes[member].body))) == public(getattr(found, "__members__", vars(found)))
