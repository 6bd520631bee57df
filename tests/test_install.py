"""The wheel, built from the repository's files and run away from them on this environment's dependencies."""

import configparser
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Without `site` no .pth file is read, so the editable install of the checkout cannot stand in for the wheel.
LAUNCH = """
import sys
from importlib.metadata import distribution
wheel = sys.argv.pop(1)
sys.path += [wheel, *{libraries!r}]
(command,) = distribution("loopdesign").entry_points.select(group="console_scripts", name="loopdesign")
try:
    command.load()()
finally:
    assert all(m.__file__.startswith(wheel) for name, m in sys.modules.items() if name.startswith("loopdesign"))
"""


@pytest.fixture(scope="module")
def sources():
    listing = subprocess.run(["git", "ls-files", "-coz", "--exclude-standard"], cwd=ROOT, capture_output=True)
    if listing.returncode:
        pytest.skip("this is not a git checkout")
    return [name for name in listing.stdout.decode().split("\0") if (ROOT / name).is_file()]


@pytest.fixture(scope="module")
def wheel(sources, tmp_path_factory):
    """The folder that the wheel unpacks to."""
    work = tmp_path_factory.mktemp("wheel")
    for name in sources:
        (work / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, work / "copy" / name)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", work, work / "copy"]
    result = subprocess.run(build, cwd=work, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    with zipfile.ZipFile(next(work.glob("*.whl"))) as archive:
        archive.extractall(work / "unpacked")
    return work / "unpacked"


def test_the_wheel_has_every_file_of_the_packages_and_no_other(sources, wheel):
    held = {path.relative_to(wheel).as_posix() for path in wheel.rglob("*") if path.is_file()}
    held = {name for name in held if ".dist-info" not in name and "__pycache__" not in name}
    assert held == {name.removeprefix("plugins/") for name in sources if name.startswith(("loopdesign/", "plugins/"))}
    assert {"loopdesign/commands/templates/alloy.toml", "loopdesign/store/migrations/env.py"} <= held
    assert any(name.startswith("loopdesign/report/") and name.endswith(".html") for name in held)
    points = configparser.ConfigParser()
    points.read(wheel.glob("*.dist-info/entry_points.txt"))
    assert {"alloy", "python", "sheet", "table"} <= set(points["loopdesign.labs"])


def test_the_wheel_runs_a_campaign_outside_the_checkout(wheel, tmp_path):
    command = [sys.executable, "-S", "-P", "-c", LAUNCH.format(libraries=site.getsitepackages()), wheel]
    for arguments in (["init", "demo", "--lab", "alloy"], ["run", "demo", "--rounds", "2"]):
        result = subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
    assert "Best so far" in result.stdout
    assert "mixing_enthalpy" in (tmp_path / "demo/reports/batch-002.html").read_text(encoding="utf-8")
