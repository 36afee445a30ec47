"""Write src/initium/known_answers.json.

    PYTHONPATH=tests python tools/write_known_answers.py

The values come from the plain-Python reference; initium only spells the configs. A released
answer never changes, so add cases and leave the others as they are.
"""

import hashlib
import json
from pathlib import Path

import initium as ini
import reference
from initium import Layout

FILE = Path(__file__).parents[1] / "src" / "initium" / "known_answers.json"

# A fused multiply-add changes draws with this scale and offset; rounder numbers can hide it.
SHIFTED_NORMAL = ini.normal(std=0.0371, mean=0.0113)
SHIFTED_UNIFORM = ini.uniform(low=0.0113 - 0.0371, high=0.0113 + 0.0371)


def case(init, shape=(19, 37), layout="out in", **options):
    layout = Layout(layout) if isinstance(layout, str) else layout
    plain = {"config": init.to_config(), "shape": shape, "layout": layout and layout.to_config()}
    return plain | {"seed": 2024, "name": "fc.weight", "region": None, "dtype": "float32"} | options


# An entry of a region is an integer, or the start, stop and step of a slice.
CASES = {
    "uniform": case(SHIFTED_UNIFORM, seed=0),
    "uniform, float64": case(SHIFTED_UNIFORM, dtype="float64", seed=2**64 - 1),
    "uniform, bfloat16": case(ini.uniform(low=0.9, high=1), dtype="bfloat16"),
    "uniform, float8_e4m3fn": case(ini.uniform(bound=1), dtype="float8_e4m3fn"),
    "uniform, float8_e5m2fnuz": case(ini.uniform(bound=3e-4), dtype="float8_e5m2fnuz"),
    "uniform, complex64": case(ini.glorot_uniform(), dtype="complex64"),
    "normal": case(SHIFTED_NORMAL, (61, 131), name="décodeur.权重"),
    "normal, float64": case(SHIFTED_NORMAL, dtype="float64"),
    "normal, float16 subnormals": case(ini.normal(std=1e-4), dtype="float16"),
    "normal, float8_e5m2": case(ini.normal(std=1), dtype="float8_e5m2"),
    "normal, float8_e4m3fnuz": case(ini.normal(std=0.05), dtype="float8_e4m3fnuz"),
    "normal, complex128": case(
        ini.truncated_normal(std=0.0371, mean=0.0113, cut=(-1, 3), corrected=True),
        dtype="complex128",
    ),
    "normal, tail": case(ini.truncated_normal(std=1, high=-3), (701,), None),
    "normal, far tail": case(ini.truncated_normal(std=1, low=6.2), (701,), None),
    "normal, thin slice": case(ini.truncated_normal(std=1, cut=0.01, corrected=True)),
    "across element 2**31": case(
        SHIFTED_UNIFORM, (2**32 - 1,), None, region=[[2**31 - 40, 2**31 + 40, 1]]
    ),
    "across element 2**32": case(
        SHIFTED_NORMAL, (3, 3 * 2**30), region=[1, [2**30 - 40, 2**30 + 40, 1]]
    ),
    "across column 2**31": case(
        ini.lecun_normal(), (3 * 2**30, 5), "in out", region=[[2**31 - 20, 2**31 + 20, 3]]
    ),
    "grouped kernel": case(
        ini.he_normal(truncated=True, mode="fan_out"), (3, 2, 5, 12), Layout("... in out", groups=3)
    ),
    "transposed kernel": case(
        ini.variance_scaling(scale=0.7, mode="fan_geo_avg", distribution="uniform"),
        (6, 5, 4, 3),
        Layout("in out ...", groups=2, transposed=True, stride=(2, 3), flipped=True),
    ),
    "labelled blocks": case(
        ini.glorot_normal(),
        (7, 24),
        Layout("in out", blocks={"q": 12, "k": 6, "v": 6}, interleave=3),
        name="attention.weight",
    ),
    "stacked blocks": case(
        ini.glorot_uniform(),
        (2, 3, 5, 2, 7),
        Layout("batch batch out out in", blocks=(2, 3)),
        name="layers.{batch}.experts",
    ),
    "constant": case(ini.constant(0.0113), (3, 5), None, dtype="bfloat16"),
    "identity": case(ini.identity(gain=0.3), (6, 4, 2, 3), Layout("out in ...", groups=2)),
    "forget gate": case(ini.unit_forget_gate(gates="fiog"), (2, 12), "batch out", dtype="float16"),
    "sparse": case(ini.sparse(sparsity=0.3, std=0.0371), (2, 19, 37), "batch in out"),
    "sparse, raised": case(ini.sparse(sparsity=0.5), dtype="float8_e4m3fn"),
    "sparse, complex64": case(ini.sparse(sparsity=0.1), (11, 7), dtype="complex64"),
    "orthogonal": case(ini.orthogonal(gain=1.1), (7, 4)),
    "orthogonal, several blocks": case(ini.orthogonal(), (67, 200)),
    "orthogonal, float64": case(ini.orthogonal(), (70, 66), dtype="float64"),
    "orthogonal, complex64": case(ini.orthogonal(), (2, 5), dtype="complex64"),
    "delta orthogonal": case(
        ini.delta_orthogonal(),
        (4, 2, 6),
        Layout("... in out", groups=2, flipped=True),
        dtype="bfloat16",
    ),
}


def answer(case):
    """The case as the file holds it, with the reference's values."""
    case = json.loads(json.dumps(case))
    region = [at if isinstance(at, int) else slice(*at) for at in case["region"] or ()]
    values = reference.sample(**case | {"region": region})
    first = [[x.real, x.imag] if isinstance(x, complex) else x for x in values[:4]]
    digest = hashlib.sha256(reference.to_bytes(values, case["dtype"])).hexdigest()
    return case | {"first": first, "sha256": digest}


def text():
    """JSON with one line for each field of a case."""
    entries = []
    for title, case in CASES.items():
        fields = (f"    {_dump(key)}: {_dump(value)}" for key, value in answer(case).items())
        entries.append(f"  {_dump(title)}: {{\n" + ",\n".join(fields) + "\n  }")
    return "{\n" + ",\n".join(entries) + "\n}\n"


def _dump(value):
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


if __name__ == "__main__":
    FILE.write_text(text(), encoding="utf-8")
