"""The API reference covers the documented names, and its docstrings match their signatures."""

import re
import runpy
from annotationlib import Format
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import is_protocol

import griffe
import pytest

ROOT = Path(__file__).parents[1]
DOCUMENTED = runpy.run_path(str(ROOT / "tests/released/test_documented_names.py"))
RECORD_NAMES = {f"rarefind.project.results.{name}" for name in DOCUMENTED["RESULT_FIELDS"]}
CALLABLE_NAMES = {
    f"rarefind{owner}.{member}".replace(":", ".")
    for owner, members in DOCUMENTED["MEMBERS"].items()
    for member in members.split()
    if not member.startswith("__")
} | {f"rarefind{name}".replace(":", ".") for name in DOCUMENTED["SIGNATURES"]}


def list_reference_names():
    """Return the name in each mkdocstrings directive, and those of the members that it lists."""
    text = "\n".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.md"))
    names = set()
    for owner, members in re.findall(
        r"^::: (\S+)(?:\s+options:\s+members:.*\[([^]]*))?", text, re.M
    ):
        names |= {owner, *(f"{owner}.{member}" for member in re.findall(r"\w+", members))}
    return names


def list_described_parameters(definition):
    """Return the names under Parameters or Attributes, or else the fields with a docstring."""
    for section in definition.docstring.parsed:
        if section.kind in ("parameters", "attributes"):
            return [entry.name.lstrip("*") for entry in section.value]
    return [name for name, field in definition.attributes.items() if field.docstring]


@pytest.fixture(scope="module")
def definitions():
    package = griffe.load("rarefind", search_paths=[ROOT / "src"], docstring_parser="numpy")
    return package.modules_collection


def test_reference_lists_every_documented_name():
    assert (CALLABLE_NAMES | RECORD_NAMES) - list_reference_names() == set()


@pytest.mark.parametrize("name", sorted(list_reference_names()))
def test_reference_entry_has_docstring(name, definitions):
    assert definitions[name].docstring


@pytest.mark.parametrize("name", sorted(CALLABLE_NAMES))
def test_docstring_parameters_match_signature(name, definitions):
    definition, value = definitions[name], resolve_name(name)
    has_signature = not (definition.is_attribute or is_protocol(value))
    expected = signature(value, annotation_format=Format.STRING).parameters if has_signature else {}
    assert list_described_parameters(definition) == [key for key in expected if key != "self"]
