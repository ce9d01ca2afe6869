import ast
import codecs

import pytest

from kernelopt.source.encoding import decode_source, encode_like
from kernelopt.source.kernels import find_launches
from kernelopt.source.module import Module
from kernelopt.source.signatures import broken_signature
from kernelopt.source.wrapping import wrap_new_lines
from support import SCALE, changed


@pytest.mark.parametrize(
    ("imports", "decorator"),
    [
        ("import triton", "triton.jit"),
        ("import triton as tr", "tr.jit(do_not_specialize=['n'])"),
        ("from triton import jit as compiled", "compiled"),
        ("try:\n    import triton.language\nexcept ImportError:\n    pass", "triton.jit"),
    ],
)
def test_kernels_are_found_however_triton_is_imported(imports, decorator):
    text = (
        f"{imports}\n@{decorator}\ndef k(n): ...\n@numba.jit\ndef other(n): ...\ndef f():\n    k[1,](1); other[1,](1)\n"
    )
    assert [(site.kernel.name, site.launcher.name) for site in find_launches(Module(text))] == [("k", "f")]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n", 3).encode(),
        lambda text: ("# coding: cp1252\n" + text.rstrip()).encode("cp1252"),
        lambda text: text.replace("\n\n\n", "\n\f\n", 1).encode(),
    ],
)
def test_an_edit_changes_nothing_but_itself(save):
    edited = changed(decode_source(save(SCALE), "k.py"), "BLOCK=128", "BLOCK=512")
    assert encode_like(save(SCALE), edited) == save(changed(SCALE, "BLOCK=128", "BLOCK=512"))


def test_columns_count_characters_and_not_bytes():
    module = Module("größe = f('→', 128)\n")
    assert module.edited([module.replace(module.tree.body[0].value.args[1], "512")]).text == "größe = f('→', 512)\n"


@pytest.mark.parametrize(
    ("new", "breaks"),
    [
        ("f(a, b=1, *, c)", False),
        ("f(a, b=1, d=2, *, c=0, e=3)", False),
        ("f(b, a=1, *, c)", True),
        ("f(a, b=2, *, c)", True),
        ("f(a, b, *, c)", True),
        ("f(a, b=1, *, c, d)", True),
        ("g(a, b=1, *, c)", True),
    ],
)
def test_signatures(new, breaks):
    assert bool(broken_signature(Module("def f(a, b=1, *, c): ..."), Module(f"def {new}: ..."), {"f"})) == breaks


@pytest.mark.parametrize("count", [7, 30])
@pytest.mark.parametrize(
    "template", ["k[(1,)]({})\n", "k[(1,)]((a + b), {}, (c))\n", "def k({}):\n    pass\n", "k({})  # why)\n"]
)
def test_wrapping_keeps_the_meaning(template, count):
    text = template.format(", ".join(f"argument_{n:03}" for n in range(count + 1)))
    assert ast.dump(ast.parse(wrap_new_lines("x = 1\n", text))) == ast.dump(ast.parse(text))
    assert wrap_new_lines(text, text) == text
