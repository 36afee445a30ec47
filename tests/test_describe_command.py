"""`initium describe`."""

import math
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import scipy.stats

from initium._cli import main


@pytest.fixture
def describe(capsys):
    """Run the command, for the cells of each labelled row."""

    def run(line):
        assert main(["describe", *shlex.split(line)]) == 0
        rows = (re.split(r"\s{2,}", row) for row in capsys.readouterr().out.splitlines() if row)
        return {label: " | ".join(cells) for label, *cells in rows}

    return run


def test_the_manual_shows_what_it_prints():
    page = (Path(__file__).parent.parent / "docs/layouts.md").read_text("utf-8")
    line, shown = re.search(r"^\$ (initium describe .*?)\n(.*?)```", page, re.M | re.S).groups()
    command = [sys.executable, "-m", *shlex.split(line)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == shown


def test_a_normal_has_a_deviation_and_no_bound(describe):
    rows = describe('he_normal 64x3x7x7 --layout "out in ..."')
    assert (rows["fan in"], rows["fan out"], rows["distribution"]) == ("147", "3136", "normal")
    assert float(rows["standard deviation"]) == pytest.approx(math.sqrt(2 / 147), rel=1e-5)
    assert rows["lower bound"] == rows["upper bound"] == "none"


def test_a_truncated_deviation_says_which_one_it_is(describe):
    rows = describe("'truncated_normal(std=0.02)' 8x8")
    std = scipy.stats.truncnorm.std(-2, 2, scale=0.02)
    assert rows["standard deviation"] == f"{std:.6g} (after truncation)"
    assert (rows["lower bound"], rows["upper bound"], rows["fan in"]) == ("-0.04", "0.04", "-")


@pytest.mark.parametrize(
    "init",
    [
        """'he_normal(mode="fan_out")'""",
        '''"he_normal(mode="fan_out")"''',
        "' Kaiming-Normal (mode = FAN_OUT, truncated=False) '",
        "'kaiming_normal_(mode=fan_out)'",
        "'variance_scaling(scale=2, mode=fan_out, distribution=normal)'",
    ],
)
def test_spellings_of_an_initializer(describe, init):
    assert describe(f"{init} 8x2 --layout out,in")["standard deviation"] == "0.5"


@pytest.mark.parametrize(
    "init",
    [
        *["zeros", "ones()", "constant(-0.5)", "uniform(bound=1)", "normal(std=1e-2)"],
        *["xavier_uniform", "lecun_normal", "fan_in_uniform", "orthogonal", "identity"],
        *["sparse(sparsity=0.5)", "truncated_normal(std=1, cut=(-1, 2))"],
    ],
)
def test_every_kind_of_initializer(describe, init):
    assert describe(f"'{init}' 8x2 --layout 'out in'")["fan out"] == "8"


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        *[(text, (64, 3)) for text in ("64x3", "64X3", "64×3", "64,3", "64 3", "64 x 3", "64, 3")],
        *[(f"'{text}'", (64, 3)) for text in ("(64, 3)", "[64,3]", "torch.Size([64, 3])", "64*3")],
        ("0x10", (0, 10)),
        ("50_257", (50257,)),
        ("'(5,)'", (5,)),
        ("'()'", ()),
    ],
    ids=ascii,
)
def test_spellings_of_a_shape(describe, text, shape):
    assert describe(f"ones {text}")["shape"] == str(shape)


@pytest.mark.parametrize(
    ("line", "fans"),
    [
        ("256x1x3x3 --layout 'out in ...' --groups 256", ("9", "9")),
        ("3x3x256x2 --layout '... in out' --groups 256 --group-axis in", ("9", "18")),
        ("8x4x3x3 --layout 'in out ...' --transposed --stride 2 --flipped", ("18", "36")),
        ("8x4x3x3 --layout 'in out ...' --transposed --stride 1x2", ("36", "36")),
        ("8x4x3x3 --layout 'in out ...' --transposed --stride '(1, 2)'", ("36", "36")),
        ("400x10 --layout 'in out' --channels-last 16", ("400", "10")),
        ("8x5 --layout 'out in' --blocks 2 --interleave 2", ("5 | 5 | 5", "4 | 4 | 4")),
        ("8x5 --layout 'out in' --blocks 'gate up'", ("5 | 5 | 5", "4 | 4 | 4")),
        ("8x5 --layout 'out in' --blocks 6,2", ("5 | 5 | 5", "- | 6 | 2")),
    ],
)
def test_the_options_of_a_layout(describe, line, fans):
    rows = describe(f"he_normal {line}")
    assert (rows["fan in"], rows["fan out"]) == fans


@pytest.mark.parametrize("blocks", ["q=6,k=2", "q=6 k=2", '{"q": 6, "k": 2}'])
def test_each_block_has_a_column(describe, blocks):
    rows = describe(f"glorot_uniform 8x18 --layout 'out in' --blocks '{blocks}'")
    assert (rows["block"], rows["upper bound"]) == ("all | q | k", "0.547723 | 0.5 | 0.547723")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("he_norml 4", "he_normal, he_uniform"),
        ("sample 4", "initializer must be one of"),
        ("from_config 4", "initializer must be one of"),
        ("he_normal 4x4", 'as in --layout "out in"'),
        ("he_normal 4x4x3 --layout 'out in'", 'use "out in ..."'),
        ("he_normal 4x4 --layout 'out input'", "each word of layout"),
        ("he_normal 4x4 --groups 2", "--groups needs the axes"),
        ("he_normal 4x4 --layout 'out in' --groups 3", "groups=3 does not divide"),
        ("he_normal 4x4 --layout 'out in' --groups many", "groups must be an integer"),
        ("he_normal 4x4 --layout 'out in' --groups 1.5", "groups must be an integer"),
        ("he_normal 4x4 --layout 'out in' --blocks 2,k=2", "a size for every label"),
        ("he_normal 4x4 --layout 'out in' --blocks q:3,k:1", "a size for every label"),
        ("he_normal 4x4 --layout 'out in' --stride 2xa", "--stride must be sizes"),
        ("'he_normal(mod=1)' 4", "he_normal takes"),
        ("'he_normal(mode=sideways)' 4", "mode must be one of"),
        ("'he_normal(mode=' 4", "not Python syntax"),
        ("'he_normal()()' 4", "Nothing may follow"),
        ("'normal(std=1, std=2)' 4", "each option once"),
        ("'normal(std=1/3)' 4", "plain number, string or list, got 1 / 3"),
        ("normal 4", "normal takes std=, mean="),
        ("ones 4x", "shape must be"),
        ("ones 4x-1", "shape must be"),
        ("ones 4.5", "shape must be"),
        ("ones ''", "shape must be"),
    ],
)
def test_bad_input_is_one_line_and_status_2(line, message, capsys):
    assert main(["describe", *shlex.split(line)]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("initium describe: error: ")
    assert message in err


def test_options_are_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["describe", "normal(std=open('made', 'w').write('x'))", "4"]) == 2
    assert list(tmp_path.iterdir()) == []
