"""The runtime can be written into one file, and a file gets only what its family reaches."""

from collections import Counter

from symgen.codegen.bundle import runtime_definitions


def test_no_two_modules_define_one_name():
    names = Counter(name for found in runtime_definitions() if not found.is_import for name in found.defines)
    assert [name for name, count in names.items() if count > 1] == []


def test_a_module_leaves_out_what_its_family_cannot_use(compiled, tmp_path):
    scalar, vector = (compiled(name).save(tmp_path / "m.py").read_text() for name in ("gamma", "multivariate_normal"))
    assert "class NewtonAscent" in scalar and "def vector_draws" not in scalar
    assert "def vector_draws" in vector and "class NewtonAscent" not in vector
