"""The built packages, in clean environments outside the checkout."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import guides

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def install(python, requirement, folder, *extras):
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", requirement, *extras)
    return folder / "bin"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }


@pytest.fixture(scope="module")
def installed(packages, tmp_path_factory):
    return install(
        sys.executable,
        packages["wheel"],
        tmp_path_factory.mktemp("wheel"),
        "pytest",
        "typesafe-sdk",
    )


@pytest.mark.parametrize("page", guides.pages(), ids=lambda page: page.name)
def test_the_examples_of_each_page(page, installed, tmp_path):
    if "```nginx" in page.read_text() and not shutil.which("nginx"):
        pytest.skip("nginx is not installed")
    guides.add_users_files(page, tmp_path)
    guides.run_page(page, tmp_path, guides.user_environment(installed, tmp_path))


def test_the_python_examples_pass_mypy(installed, tmp_path):
    examples = guides.python_examples()
    assert examples
    for number, text in enumerate(examples):
        (tmp_path / f"example_{number}.py").write_text(text)
    strict = "--strict", "--python-executable", installed / "python"
    run(sys.executable, "-m", "mypy", *strict, ".", cwd=tmp_path)


@pytest.mark.parametrize(
    ("kind", "version"), [("wheel", "3.13"), ("sdist", "3.11"), ("git", "3.13")]
)
def test_each_package_runs_the_main_job_on_the_newest_dependencies(
    kind, version, packages, tmp_path
):
    found = [
        *Path.home().glob(f".pyenv/versions/{version}.*/bin/python"),
        shutil.which(f"python{version}"),
    ]
    if not found[0]:
        pytest.skip(f"Python {version} is not installed")
    programs = install(found[0], packages[kind], tmp_path / "venv")
    options = {"env": guides.user_environment(programs, tmp_path), "cwd": tmp_path}
    shutil.rmtree(tmp_path / ".ollaya/models/cache")
    try:
        output = run(
            "ollaya", "run", "duo:en", "--preset", "triage", "Give me my money back!", **options
        )
    finally:
        run("ollaya", "stop", **options)
    assert re.match(r"intent +refund", output)
    shutil.rmtree(tmp_path / "venv")


@pytest.mark.parametrize(
    "platforms",
    [
        ["manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64"],
        ["macosx_14_0_arm64"],
    ],
    ids=["linux", "macos"],
)
def test_the_base_install_needs_only_wheels_on_arm(platforms, tmp_path):
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    flags = [
        "--only-binary=:all:",
        "--python-version=3.11",
        *(f"--platform={platform}" for platform in platforms),
    ]
    run(
        sys.executable,
        "-m",
        "pip",
        "download",
        "--quiet",
        "--dest",
        tmp_path,
        *flags,
        *requirements,
    )
    assert re.search("aarch64|arm64", next(tmp_path.glob("onnxruntime-*.whl")).name)
