"""`nox` runs every check, each in an environment of its own."""

import re
from pathlib import Path

import nox

ROOT = Path(__file__).parent.resolve()
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")

nox.options.default_venv_backend = "venv"
nox.options.sessions = ["lint", "package", "tests"]


def group(name: str) -> tuple[str, ...]:
    return nox.project.dependency_groups(PROJECT, name)


def floors(requirements: list[str]) -> list[str]:
    """The very oldest release that each allows. A later patch would hide that release's faults."""
    return [line.replace(">=", "==") for line in requirements]


def project_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def install_all(session: nox.Session, *requirements: str) -> None:
    session.install("-e", *requirements)
    session.install("--no-deps", "timm")  # its torchvision would replace the pinned PyTorch


@nox.session
def lint(session: nox.Session) -> None:
    """Style on all code; types and the direction of imports on the source."""
    session.install("-e", ".", *group("lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")


@nox.session
def package(session: nox.Session) -> None:
    """The wheel, and the last commit by its git URL, work outside the checkout with NumPy alone."""
    scratch = Path(session.create_tmp()).resolve()
    session.run("python", "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", scratch, ".")
    session.chdir(session.virtualenv.location)
    # The wheel goes with the oldest dependencies that we allow, and the commit with the newest.
    oldest = floors(PROJECT["project"]["dependencies"])
    wheel = str(max(scratch.glob("initium-*.whl")))
    for requirements in ([wheel, *oldest], [f"git+{ROOT.as_uri()}"]):
        session.install("--force-reinstall", *requirements)
        session.run("initium", "check")


@nox.session
def tests(session: nox.Session) -> None:
    """The test suite, on every framework. Arguments after `--` go to pytest."""
    install_all(session, ".[all]", *group("test"))
    session.run("pytest", "-n", "2", "--dist", "loadfile", *session.posargs)


@nox.session(python=PROJECT["project"]["requires-python"].removeprefix(">="))
def oldest(session: nox.Session) -> None:
    """The test suite, on the oldest Python, dependencies and frameworks. It downloads gigabytes."""
    extras = PROJECT["project"]["optional-dependencies"]
    optional = [line for extra, lines in extras.items() if extra != "all" for line in lines]
    pinned = floors([*PROJECT["project"]["dependencies"], *optional])
    taken = set(map(project_name, pinned))
    tools = [line for line in group("test") if project_name(line) not in taken]
    install_all(session, ".", *pinned, *tools)
    # Warnings that old Matplotlib and PyTorch cause themselves. Some tests start pytest again.
    quiet = "-W ignore::DeprecationWarning -W 'ignore:Skipping serialization of'"
    session.env["PYTEST_ADDOPTS"] = quiet
    session.run("pytest", "-n", "2", "--dist", "loadfile", *session.posargs)


@nox.session
def benchmarks(session: nox.Session) -> None:
    """Time initium beside its peers. Arguments after `--` name the tables to run."""
    install_all(session, ".[all]", *group("test"))
    session.run("python", "benchmarks/run.py", *session.posargs)
