"""`initium check`."""

import importlib.metadata
import re
import subprocess
import sys

import jax
import pytest

import _initium_backends as backends
import initium
from initium import _known_answers, _routes
from initium._cli import main

CASES = {case.title: case for case in _known_answers.load()}

# `python -m initium check ...`, where only NumPy can be imported.
NUMPY_ALONE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "jax", "tensorflow", "keras"]))
runpy.run_module("initium", run_name="__main__")
"""


def table(output):
    """The result for each (framework, device, route)."""
    _, lines, *_ = output.split("\n\n")
    header, *lines = lines.splitlines()
    starts = [word.start() for word in re.finditer(r"\S+", header)]
    spans = list(zip(starts, [*starts[1:], None], strict=True))
    rows = ([line[start:stop].strip() for start, stop in spans] for line in lines)
    return {(name.split()[0], device, route): result for name, device, route, result in rows}


@pytest.fixture
def check(monkeypatch, capsys):
    """Run the command on two of the known answers, for its status and its output."""

    def run(*frameworks, cases=(CASES["uniform"], CASES["uniform, float64"])):
        monkeypatch.setattr(_known_answers, "load", lambda: cases)
        return main(["check", *frameworks]), capsys.readouterr().out

    return run


def test_it_runs_every_framework_device_and_route(check):
    status, output = check()
    routes = [("numpy", "cpu", "host"), ("torch", "cpu", "host")]
    routes += [("jax", str(cpu), way) for cpu in jax.devices("cpu") for way in ("host", "jax.jit")]
    routes += [("tensorflow", "CPU:0", way) for way in ("host", "tf.function", "tf.function, XLA")]
    assert dict.fromkeys(routes, "ok, 2 equal").items() <= table(output).items()
    assert status == 0
    assert not jax.config.jax_enable_x64


def test_a_jax_graph_runs_on_the_device_that_its_row_names():
    device = jax.devices("cpu")[-1]
    compiler = backends.find("jax").compilers(device)["jax.jit"]
    assert compiler(lambda: jax.numpy.zeros(2))().devices() == {device}


def test_names_restrict_it(check):
    status, output = check("Torch", "torch")
    assert (status, table(output)) == (0, {("torch", "cpu", "host"): "ok, 2 equal"})


def test_it_draws_all_known_answers_with_numpy_alone():
    command = [sys.executable, "-c", NUMPY_ALONE, "check"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    missing = {(name, "", ""): "not run: not installed" for name in ("torch", "jax", "tensorflow")}
    assert table(output) == {("numpy", "cpu", "host"): f"ok, {len(CASES)} equal", **missing}


def test_a_named_framework_that_is_missing_fails_the_process():
    command = [sys.executable, "-c", NUMPY_ALONE, "check", "jax"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert '"initium[jax]"' in result.stdout


def test_one_wrong_bit_in_the_last_value_is_found(check, monkeypatch):
    def adopt(buffer, device):
        buffer.view("uint32")[-1, -1] ^= buffer.dtype == "float32"
        return buffer

    monkeypatch.setattr(backends.find("numpy"), "adopt", adopt)
    status, output = check("numpy", "torch")
    assert status == 1
    assert list(table(output).values()) == ["FAILED 1 of 2", "ok, 2 equal"]
    assert "uniform: the first 4 values are right, but the digest of all is wrong" in output


def test_a_fault_in_the_graph_alone_is_found(check, monkeypatch):
    on_device = _routes._on_device
    monkeypatch.setattr(_routes, "_on_device", lambda *arguments: -on_device(*arguments))
    status, output = check("tensorflow", cases=[CASES["uniform"]])
    results = {key[2]: result for key, result in table(output).items() if key[1] == "CPU:0"}
    assert status == 1
    assert list(results.values()) == ["ok, 1 equal", "FAILED 1 of 1", "FAILED 1 of 1"]
    assert f"uniform: the values begin [{-CASES['uniform'].first[0]}," in output


def test_a_wrong_dtype_is_found():
    case = CASES["uniform"]
    array = initium.sample(case.init, case.shape, **case.options)
    assert case.difference(array.view("int32")) == "the dtype is int32, not float32"


def fail(*arguments):
    raise ValueError("the driver\nis too old")


@pytest.mark.parametrize(
    ("method", "result"), [("adopt", "FAILED 2 of 2"), ("devices", "FAILED to start")]
)
def test_a_crash_is_reported_and_the_rest_still_runs(check, monkeypatch, method, result):
    monkeypatch.setattr(backends.find("numpy"), method, fail)
    status, output = check("numpy", "torch")
    assert (status, list(table(output).values())) == (1, [result, "ok, 2 equal"])
    assert "ValueError: the driver is too old" in output


def test_a_dtype_that_the_device_lacks_is_named_and_is_no_failure(check, monkeypatch):
    monkeypatch.setattr(backends.find("torch"), "has_float64", lambda device: False)
    status, output = check("torch")
    assert table(output)["torch", "cpu", "host"] == "ok, 1 equal; 1 not run: no float64 here"
    assert status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "required"), (["check", "mxnet"], "one of numpy, torch, jax, tensorflow; got 'mxnet'")],
)
def test_bad_arguments_give_the_usage(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err


def test_the_installed_script_is_this_command():
    (script,) = importlib.metadata.entry_points(group="console_scripts", name="initium")
    assert script.load() is main
