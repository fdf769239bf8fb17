"""The runtime can be written into one file, and a file gets only what its family reaches."""

from collections import Counter

from symgen.codegen.bundle import runtime_definitions, runtime_imports


def test_no_two_modules_define_one_name():
    names = Counter(name for found in runtime_definitions() if not found.is_import for name in found.defines)
    assert [name for name, count in names.items() if count > 1] == []


def test_the_quick_reading_finds_each_name_that_parsing_does():
    public = [(name, own) for own in runtime_definitions() for name in own.defines if not name.startswith("_")]
    parsed = {(name, own.source if own.is_import else f"from {own.module} import {name}") for name, own in public}
    assert parsed == {(name, source) for name, source in runtime_imports().items() if not name.startswith("_")}


def test_a_module_leaves_out_what_its_family_cannot_use(compiled, tmp_path):
    scalar, vector = (compiled(name).save(tmp_path / "m.py").read_text() for name in ("gamma", "multivariate_normal"))
    assert "class NewtonAscent" in scalar and "def vector_draws" not in scalar
    assert "def vector_draws" in vector and "class NewtonAscent" not in vector
