"""The rules: on the shared cases, on variants whose lines name the codes they must get, and on their own examples."""

import ast
import importlib.util
import json
import random
import re
import runpy

import pytest

from kernelopt.lint.engine import check_text, fix_text
from kernelopt.lint.installed import Triton
from kernelopt.lint.manual import page
from kernelopt.lint.options import Options
from kernelopt.lint.rules import RULES
from kernelopt.source.module import spliced
from support import IMPORTS, ROOT, changed

CASES = ROOT / "tests" / "cases" / "lint"
EXPECTED = json.loads((CASES / "expect.json").read_text())
VARIANTS = sorted((CASES / "variants").glob("*.py"))
PROGRAM_FILES = sorted((CASES / "programs").glob("*.py"))
PROGRAMS = dict(  # each is a file of its own, after the imports
    part.split("\n", 1) for path in PROGRAM_FILES for part in path.read_text().split("# --- ")[1:]
)
PRELUDE = f"import helion\nimport helion.language as hl\n{IMPORTS}"
OPTIONS = Options(triton=Triton("3.9", stated=False))


def found(text, options=OPTIONS):
    return [(each.span.line, each.code) for each in check_text(text, options)]


def marked(text):
    return [
        (number, code) for number, line in enumerate(text.split("\n"), 1) for code in re.findall(r"# (KO\d+)", line)
    ]


def case(name):
    return (CASES / f"{name}.py").read_text()


@pytest.mark.parametrize("name", EXPECTED)
def test_each_case_gets_its_one_finding_or_none(name):
    findings = check_text((CASES / name).read_text(), OPTIONS)
    if EXPECTED[name] is None:
        assert [each for each in findings if each.severity != "hint"] == []
    else:
        assert [each.span.line for each in findings] == [EXPECTED[name]["line"]]
        assert (findings[0].severity == "hint") == ("Advisory" in EXPECTED[name]["why"])


@pytest.mark.parametrize("path", VARIANTS, ids=lambda path: path.stem)
def test_variants_get_the_findings_that_they_name_and_no_others(path):
    text = path.read_text()
    assert sorted(found(text)) == marked(text)
    respelt = text.replace("import triton.language as tl", "from triton import language as lang").replace(
        "tl.", "lang."
    )
    assert sorted(found(respelt)) == marked(text)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gets_the_findings_that_it_names_and_no_others(name):
    text = PRELUDE + PROGRAMS[name]
    assert found(text) == marked(text)


@pytest.mark.parametrize("rule", [each for each in RULES if each.wrong], ids=lambda rule: rule.name)
def test_a_rule_finds_its_wrong_example_and_passes_its_right_one(rule):
    options = Options(triton=Triton("3.6", stated=True))
    assert {code for _, code in found(PRELUDE + rule.wrong, options)} == {rule.code}
    assert found(PRELUDE + rule.right, options) == []


def test_the_rules_page_is_up_to_date():
    assert (ROOT / "docs" / "rules.md").read_text() == page() + "\n", "run: kernelopt rule --all > docs/rules.md"


def compiles(function):
    """Through Triton's front end, which is where all of these are refused."""
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend

    target = GPUTarget("cuda", 90, 32)
    backend, context = make_backend(target), ir.context()
    options = backend.parse_options({})
    kinds = {p.name: "constexpr" if p.is_constexpr else "i32" if p.name == "n" else "*fp32" for p in function.params}
    source = ASTSource(function, kinds, {name: 64 for name, kind in kinds.items() if kind == "constexpr"})
    ir.load_dialects(context)
    backend.load_dialects(context)
    try:
        source.make_ir(target, options, backend.get_codegen_implementation(options), backend.get_module_map(), context)
    except Exception:
        return False
    return True


@pytest.mark.parametrize("name", ["sizes", "globals", "control_flow", "arguments"])
def test_triton_refuses_just_the_kernels_that_get_an_error(name):
    path = CASES / "variants" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(f"lint_{name}", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    text = path.read_text()
    functions = {each.name: each for each in ast.parse(text).body if isinstance(each, ast.FunctionDef)}
    lines = [line for line, _ in found(text)]

    def has_error(function):
        callees = [each.id for each in ast.walk(function) if isinstance(each, ast.Name) and each.id in functions]
        is_own = any(function.lineno <= line <= function.end_lineno for line in lines)
        return is_own or any(has_error(functions[each]) for each in callees)

    kernels = [each for each in functions.values() if each.decorator_list and each.args.args[0].arg == "x"]
    assert len(kernels) > 10
    assert {each.name: compiles(getattr(module, each.name)) for each in kernels} == {
        each.name: not has_error(each) for each in kernels
    }


@pytest.mark.parametrize("rule", [each for each in RULES if each.code.startswith("KO5")], ids=lambda rule: rule.name)
def test_helion_refuses_a_rules_wrong_example_and_takes_its_right_one(rule, tmp_path):
    import helion
    import torch

    def bind(name, text):
        (tmp_path / name).write_text(PRELUDE + text)
        (kernel,) = (each for each in runpy.run_path(tmp_path / name).values() if isinstance(each, helion.Kernel))
        return kernel.bind((torch.ones(8, 8) if "cols" in text else torch.ones(8),))

    bind("right.py", rule.right)
    with pytest.raises(helion.exc.BaseError):
        bind("wrong.py", rule.wrong)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("autotune-atomic-sum", 'key=["n"])', 'key=["n"], reset_to_zero=["out_ptr"])'),
        ("global-plain-value", "SLOPE = 0.01", "SLOPE = tl.constexpr(0.01)"),
        ("grid-rounds-down", "count // chunk", "triton.cdiv(count, chunk)"),
        ("mask-boolean-keyword", ") and (", ") & ("),
        ("offset-width-large-table", "program_id(0)", "program_id(0).to(tl.int64)"),
        ("runtime-block-size", "n, BLOCK):", "n, BLOCK: tl.constexpr):"),
    ],
)
def test_a_safe_fix_makes_just_this_change(name, old, new):
    assert fix_text(case(name), OPTIONS) == (changed(case(name), old, new), 1)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("accumulator-type-matmul", "dtype=tl.float16", "dtype=tl.float32"),
        ("autotune-key-name", '"n_elements"', '"n"'),
        ("dot-precision-default", "dot(a, b)", 'dot(a, b, input_precision="ieee")'),
        ("fill-value-max", "other=0.0", 'other=float("-inf")'),
        ("layout-transposed-argument", "x.t()", "x.t().contiguous()"),
        ("unmasked-load-vector", "gate_ptr + offs)", "gate_ptr + offs, mask=mask)"),
    ],
)
def test_a_guess_is_offered_but_not_made(name, old, new):
    (finding,) = check_text(case(name), OPTIONS)
    assert spliced(case(name), finding.fix.splices) == changed(case(name), old, new)
    assert fix_text(case(name), OPTIONS) == (case(name), 0)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("global-plain-value", "    return out", "    return out * SLOPE"),
        ("grid-rounds-down", "index, mask=live)), mask", "index)), mask"),
        ("mask-boolean-keyword", "(cols[None, :] < n_cols)\n", "cols[None, :]\n"),
        ("runtime-block-size", "    mask =", "    BLOCK = 3\n    mask ="),
    ],
)
def test_a_fix_that_could_break_other_code_is_not_made(name, old, new):
    text = changed(case(name), old, new)
    assert set(found(case(name))) & set(found(text))
    assert fix_text(text, OPTIONS) == (text, 0)


def test_the_fix_for_and_keeps_precedence_comments_and_line_breaks():
    def with_mask(mask):
        return changed(case("mask-boolean-keyword"), "(rows[:, None] < n_rows) and (cols[None, :] < n_cols)", mask)

    before = "(rows[:, None] < n_rows  # größe and (\n        and cols[None, :] < n_cols or rows[:, None] < 0)"
    after = "(((rows[:, None] < n_rows)  # größe and (\n        & (cols[None, :] < n_cols)) | (rows[:, None] < 0))"
    assert fix_text(with_mask(before), OPTIONS) == (with_mask(after), 2)


@pytest.mark.parametrize("path", VARIANTS, ids=lambda path: path.stem)
def test_every_fix_leaves_python_with_fewer_findings_of_its_kind(path):
    text = path.read_text()
    findings = check_text(text, OPTIONS)
    for finding in (each for each in findings if each.fix):
        after = found(spliced(text, finding.fix.splices))
        assert not any(code.startswith("KO0") for _, code in after), finding
        assert after.count((finding.span.line, finding.code)) < found(text).count((finding.span.line, finding.code))


@pytest.mark.parametrize(
    ("triton", "severities"),
    [
        (Triton("3.9", stated=True), {"error"}),
        (Triton("3.9", stated=False), {"hint"}),
        (Triton("3.6", stated=True), set()),
        (Triton("4.7", stated=True), set()),
        (None, set()),
    ],
)
def test_a_dropped_function_is_judged_by_the_users_version(triton, severities):
    findings = check_text(case("block-pointer-boundary-check"), Options(triton=triton))
    assert {each.severity for each in findings} == severities


@pytest.mark.parametrize("guard", ['HAS = hasattr(tl, "tanh")', "import torch_npu"])
def test_a_name_that_a_fork_may_have_is_left_alone(guard):
    text = f"{IMPORTS}@triton.jit\ndef k(x):\n    tl.store(x, tl.tanh(tl.load(x)))\n"
    assert (found(text), found(f"{text}{guard}\n")) == ([(8, "KO109")], [])


@pytest.mark.parametrize(
    "imports",
    [
        "from project.compat import tl, triton\n",
        "try:\n    import triton\n    import triton.language as tl\nexcept ImportError:\n    triton = tl = None\n",
        "if HAS_TRITON:\n    import triton, triton.language as tl\n",
        "import triton\ntl = triton.language\n",
    ],
)
@pytest.mark.parametrize("around", ["if True:", "def build():", "class Kernels:"])
def test_kernels_are_found_wherever_they_and_their_imports_stand(imports, around):
    kernel = "    @triton.jit\n    def k(x):\n        tl.store(x + tl.arange(0, 3), 0)  # KO102\n"
    text = f"{imports}{around}\n{kernel}"
    assert found(text) == marked(text)


@pytest.mark.parametrize("path", [*VARIANTS, *PROGRAM_FILES], ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_half_typed_code_never_breaks_the_analysis(path):
    """Calls lose arguments and expressions trade places, which gives valid Python that makes no sense."""
    chance = random.Random(path.stem)
    for _ in range(12):
        tree = ast.parse(PRELUDE + path.read_text())
        nodes = [each for each in ast.walk(tree) if isinstance(each, ast.Call | ast.BinOp)]
        leaves = [*(each for each in ast.walk(tree) if isinstance(each, ast.Constant)), ast.Name("x"), ast.Tuple([])]
        for node in chance.sample(nodes, len(nodes) // 6):
            if isinstance(node, ast.BinOp):
                node.left, node.right = node.right, chance.choice([node.left, chance.choice(leaves)])
            else:
                node.args = [*node.args[: chance.randrange(3)], *chance.sample(leaves, chance.randrange(2))]
        assert [each for each in check_text(ast.unparse(tree), OPTIONS) if each.code.startswith("KO0")] == []
