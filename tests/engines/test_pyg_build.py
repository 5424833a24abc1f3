"""pontis.build() on PyG's graphs, in the Python that has PyTorch."""

from pathlib import Path

import harness


def test_building_from_pyg(engine, tmp_path, report):
    checks = Path(__file__).with_name("pyg_build_checks.py")
    env = {"PYTHONPATH": harness.ROOT / "client" / "python", "PONTIS_BUILD": harness.BUILD}
    pytest = ["-m", "pytest", "-q", "--noconftest", f"--basetemp={tmp_path}/checks", checks]
    done = harness.run(engine("pyg") / "bin" / "python", *pytest, env=env, timeout=900, status=None)
    assert not done.returncode, done.stdout + done.stderr
    report(done.stdout.splitlines()[-1])
