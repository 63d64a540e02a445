"""The installed package: its own LLVM, its stubs, and the code in its manual."""

import ctypes.util
import importlib.metadata
import importlib.util
import re
import subprocess
from pathlib import Path

import pytest
from support import run_python

import wavefit as wf

ROOT = Path(__file__).parents[3]

OURS = """
import numpy as np, wavefit as wf
@wf.kernel(cache=False)
def double(x):
    for i in wf.parallel(len(x)):
        x[i] *= 2
def ours():
    for name in ("cpu", "emu:gfx942"):
        x = np.ones(4)
        with wf.device(name):
            double(x)
        assert x.sum() == 8
    assert ".entry" in double.isa("sm_90", x)
"""
# Each makes its own LLVM generate code, or at least load and register its options.
THEIRS = {
    "triton": """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
@triton.jit
def one(x):
    tl.store(x, 1.0)
def theirs():
    source = triton.compiler.ASTSource(one, {"x": "*fp32"})
    assert "s_endpgm" in triton.compile(source, GPUTarget("hip", "gfx942", 64)).asm["amdgcn"]
""",
    "quadrants": """
import quadrants as qd
qd.init(arch=qd.cpu, offline_cache=False)
@qd.kernel
def seven() -> qd.i32:
    return 7
def theirs():
    assert seven() == 7
""",
    "LLVM-22": """
import ctypes, ctypes.util
llvm = ctypes.CDLL(ctypes.util.find_library("LLVM-22"), ctypes.RTLD_GLOBAL)
def theirs():
    llvm.LLVMInitializeAMDGPUTargetInfo()
""",
}


@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
@pytest.mark.parametrize("other", THEIRS)
def test_it_lives_beside_another_llvm(other, order, tmp_path, monkeypatch):
    if not (importlib.util.find_spec(other) or ctypes.util.find_library(other)):
        pytest.skip(f"{other} is not installed; `run --peers` installs Triton and Quadrants")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    script = tmp_path / "both.py"
    script.write_text("".join([THEIRS[other], OURS][::order]) + "\n".join(["theirs()", "ours()"][::order]))
    run_python(script)


def test_the_native_module_shows_only_its_entry_and_needs_no_llvm():
    def lines(*command):
        return subprocess.check_output([*command, wf._native.__file__], text=True).splitlines()

    assert [line.split()[-1] for line in lines("nm", "--dynamic", "--defined-only")] == ["PyInit__native"]
    assert not [line for line in lines("nm", "--dynamic", "--undefined-only") + lines("ldd") if "llvm" in line.lower()]


def test_the_stub_matches_the_native_module(tmp_path):
    pytest.importorskip("mypy", reason="mypy is not installed")
    assert (Path(wf.__file__).parent / "py.typed").exists()
    run_python("-m", "mypy.stubtest", "wavefit._native", cwd=tmp_path)


def test_a_kernel_passes_a_strict_type_checker(tmp_path):
    pytest.importorskip("mypy", reason="mypy is not installed")
    (tmp_path / "typed.py").write_text("""
from typing import Literal
import wavefit as wf
@wf.kernel
def scale(a: wf.f32, x: wf.Array[wf.f32, Literal[1]], skipped: wf.Const[int]) -> None:
    for i in wf.parallel(x.shape[0] - skipped):
        x[i] *= a
scale(2.0, wf.ones(3), 1)
""")
    run_python("typed.py", cwd=tmp_path)
    run_python("-m", "mypy", "--strict", "typed.py", cwd=tmp_path)


def test_a_kernel_on_the_command_line():
    assert run_python("-c", "import wavefit as wf\n@wf.kernel\ndef f(): print(6 * 7)\nf()", "unused") == "42\n"


def test_a_notebook_shows_results_and_errors(tmp_path, monkeypatch):
    pytest.importorskip("IPython", reason="IPython is not installed")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = "import wavefit as wf\n@wf.kernel\ndef f(a: int):\n    assert a > 0", "f.resources('gfx942')", "f(0)"
    shell = "from IPython import InteractiveShell as S\nshell = S.instance(colors='nocolor')\n"
    shown = run_python("-c", f"{shell}for cell in {cells}: shell.run_cell(cell, store_history=True)", timeout=300)
    assert "waves/SIMD" in shown and "----> 4     assert a > 0" in shown


PAGES = sorted((ROOT / "docs").glob("python*.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual_runs_and_prints_what_it_says(page, tmp_path):
    manual = page.read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    (tmp_path / "manual.py").write_text(code)
    said = re.findall(r"print\(.*\)  # (.*)", code)
    printed = run_python(tmp_path / "manual.py").splitlines()
    assert said and [line for line in printed if line in said] == said


def test_the_manual_names_all_that_is_public():
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in PAGES)))
    assert not set(wf.__all__) - words


def test_the_wheel_is_manylinux_and_has_its_notices():
    package = importlib.metadata.distribution("wavefit")
    if "vcs_info" in (package.read_text("direct_url.json") or ""):
        pytest.skip("pip has built this from git, and not `scripts/wheel`")
    assert re.search(r"Tag: cp310-abi3-manylinux_\d+_\d+_", package.read_text("WHEEL"))
    texts = package.read_text("licenses/NOTICE-TEXTS").lower()
    assert all(words in texts for words in ("llvm exceptions", "advanced micro devices", "libdevice.10.bc", "== pyo3 "))
    assert "libdevice" in package.read_text("licenses/NOTICE")
