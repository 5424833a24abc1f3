"""pip installs the package into a new venv, where the documented program runs outside the checkout."""

import re
import sys
import zipfile
from pathlib import Path

import pytest

import consumers
import harness
import python_example

SLOW = 1800  # seconds, for downloads and builds
UNAIDED = {"PYTHONPATH": "", "PONTIS_BUILD": "/nonexistent"}


@pytest.fixture
def python(tmp_path):
    """python(*args) runs that of a new venv."""
    harness.run(Path(sys.executable), "-m", "venv", tmp_path / "venv")
    program = tmp_path / "venv" / "bin" / "python"
    return lambda *args, **how: harness.run(program, *args, env=UNAIDED, cwd=tmp_path, timeout=SLOW, **how)


def test_a_built_wheel(python, tmp_path):
    python("-m", "pip", "wheel", "--no-deps", harness.ROOT)
    (wheel,) = tmp_path.glob("pontis-*-py3-none-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = [re.sub(r"\.so\.\d+$", ".so.N", name) for name in archive.namelist()]
    others = {name for name in names if not name.endswith(".py") and "dist-info" not in name}
    assert [Path(name).stem for name in sorted(names) if "/licenses/arrow/" in name] == ["LICENSE", "NOTICE"]
    files = ["py.typed", "include/pontis/pontis.h", "lib/libpontis.so", "bin/graph_partition"]
    files += ["include/pontis/tables.h", "lib/libpontis_tables.so", "bin/graph_update"]
    files += [f"lib/pontis/lib{name}" for name in ("pontis_arrow.so", "arrow.so.N", "parquet.so.N")]
    assert others == {f"pontis/{name}" for name in files}
    python("-m", "pip", "install", wheel, "pyarrow==18.*")  # the oldest allowed, and not the wheel's own
    assert python("-c", python_example.PROGRAM).stdout == python_example.OUTPUT
    (program,) = (tmp_path / "venv").glob("lib/*/site-packages/pontis/bin/graph_partition")
    edges = consumers.write_parquet_edges(tmp_path / "edges.parquet")
    harness.run(program, "--edges", edges, "--output", tmp_path / "from_parquet")
    assert harness.query(tmp_path / "from_parquet", "neighbors", "a")[0]["neighbors"] == ["b"]
    assert python("-c", "import pontis; print(pontis.__version__)").stdout.strip() == wheel.name.split("-")[1]
    assert "pip install torch torch-geometric" in python("-c", "import pontis.torch", status=1).stderr


def test_a_git_url(python):
    """This installs the last commit."""
    python("-m", "pip", "install", f"git+{harness.ROOT.as_uri()}")
    assert python("-c", python_example.PROGRAM).stdout == python_example.OUTPUT
