"""The CUDA kernels as NVIDIA's assembler sees them."""

import importlib.metadata
import re
import subprocess

import llvmlite.binding as llvm
import pytest

import initium
from initium._compile import cuda
from initium._plans.lowering import lower
from initium._plans.matrices import _noise_kernel
from initium._spec.dtypes import DTYPES
from initium._spec.geometry import Geometry

WEIGHT = Geometry(initium.Layout("out in"), (8, 8)).weights[0]
BIAS = Geometry(initium.Layout("out"), (8,)).weights[0]
NORMAL, UNIFORM = initium.normal(std=0.0371, mean=0.0113), initium.uniform(bound=1)
CASES = {
    **{f"normal-{name}": (NORMAL, name) for name, d in DTYPES.items() if d.kind != "integer"},
    "uniform": (UNIFORM, "bfloat16"),
    "truncated": (initium.truncated_normal(std=1), "float32"),
    "far-tail": (initium.truncated_normal(std=1, low=7), "float32"),
    "sparse": (initium.sparse(sparsity=0.5), "float32"),
    "identity": (initium.identity(), "int64"),
    "forget-gate": (initium.unit_forget_gate(), "float16"),
    "point": (initium.normal(std=0), "float32"),
    "reflectors": (None, "float64"),
}


def ptx(init, dtype, capability=80):
    weight = BIAS if init == initium.unit_forget_gate() else WEIGHT
    kernel, values = lower(init, weight, DTYPES[dtype]) if init else _noise_kernel(0, 1.0)
    return cuda.ptx(kernel, tuple(value.dtype.char for value in values), DTYPES[dtype], capability)


def assemble(text, architecture, folder):
    """A function from options to the report of `ptxas` and its file."""
    files = importlib.metadata.files("nvidia-cuda-nvcc-cu12")
    program = next(file.locate() for file in files if file.stem == "ptxas")
    (folder / "fill.ptx").write_text(text)

    def run(*options):
        command = [program, "-v", f"-arch={architecture}", *options, "fill.ptx", "-o", "fill.cubin"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stderr, (folder / "fill.cubin").read_bytes()

    return run


def code(cubin):
    """The executable section of an ELF file. The others record the options."""
    start, count = int.from_bytes(cubin[40:48], "little"), int.from_bytes(cubin[60:62], "little")
    headers = [cubin[start + 64 * n :][:64] for n in range(count)]
    (header,) = [header for header in headers if header[8] & 4]
    offset, size = (int.from_bytes(header[at : at + 8], "little") for at in (24, 32))
    return cubin[offset : offset + size]


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_it_assembles_into_registers_with_nothing_contracted(case, architecture, tmp_path):
    text = ptx(*case)
    assert not re.search(r"\b(fma|mad)\.\S*f(32|64)|\b(add|sub|mul)\.f(32|64)|\.ftz|\.approx", text)
    assert not re.search(r"\.local|\bcall\b|\bst\.(?!global)", text)
    run = assemble(text, architecture, tmp_path)
    report, cubin = run()
    assert "0 bytes stack frame, 0 bytes spill stores" in report
    assert code(cubin) == code(run("--fmad=false")[1])


def test_the_assembler_would_contract_without_the_marks(tmp_path):
    run = assemble(re.sub(r"\b(add|mul)\.rn\.", r"\1.", ptx(NORMAL, "float32")), "sm_90", tmp_path)
    assert code(run()[1]) != code(run("--fmad=false")[1])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("capability", [60, 75])
def test_older_devices(dtype, capability, tmp_path):
    assert code(assemble(ptx(NORMAL, dtype, capability), f"sm_{capability}", tmp_path)()[1])


def test_a_turn_is_rotations_paired_roundings_and_one_wide_store():
    text = ptx(UNIFORM, "bfloat16")
    assert len(re.findall(r"shf\.[lr]\.wrap", text)) == 13 * 8
    pairs = 4 if llvm.llvm_version_info >= (20,) else 0  # LLVM 15 cannot cast to bfloat
    assert text.count("cvt.rn.bf16x2.f32") == pairs
    assert len(re.findall(r"st\.global\.(v4\.[bu]32|v2\.[bu]64)", text)) == 1
