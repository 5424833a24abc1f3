"""The commands of docs/tutorial.md, as they are printed, and the output that it shows for them."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from harness import BUILD, ROOT, run

pytestmark = pytest.mark.plain
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
DECIMAL = r"\d+\.\d+"
NEAREST = "601462 210871 19045"  # among near ties, which another CPU's rounding may reorder


def assert_shows(shown, printed):
    """`...` stands for any text. Spacing and times of day may differ, and decimals by rounding."""
    printed = " ".join(re.sub(r"^\d\d:\d\d:\d\d ", "", printed, flags=re.MULTILINE).split())
    pieces = re.split(rf"( ?\.\.\. ?|{DECIMAL}|{NEAREST})", " ".join(shown.split()))
    wild = {NEAREST: r"\d+ \d+ \d+"} | {piece: ".*" for piece in pieces if piece.strip() == "..."}
    decimals = [piece for piece in pieces if re.fullmatch(DECIMAL, piece)]
    wild |= dict.fromkeys(decimals, f"({DECIMAL})")
    found = re.fullmatch("".join(wild.get(piece, re.escape(piece)) for piece in pieces), printed)
    assert found, f"the tutorial shows:\n{shown}\nbut the commands printed:\n{printed}"
    assert list(map(float, found.groups())) == pytest.approx(list(map(float, decimals)), abs=0.02)


def test_the_tutorial_prints_what_it_shows(tmp_path, report):
    (build, _), *steps = STEP.findall((ROOT / "docs/tutorial.md").read_text())
    assert build.startswith("tools/setup.sh")  # the build under test stands for this step
    env = {"PATH": f"{BUILD / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for commands, shown in steps:
        done = run(Path("/bin/sh"), "-ec", f"exec 2>&1\n{commands}", env=env, cwd=tmp_path, status=None)
        if done.returncode and "Failed to establish a new connection" in done.stdout:
            pytest.skip("needs PyPI, for the tutorial's data")
        assert done.returncode == 0, f"{commands}\n{done.stdout}"
        assert_shows(shown or "...", done.stdout)
    alone, cluster = (json.loads((tmp_path / name / "result.json").read_text()) for name in ("M", "M2"))
    report(f"test accuracy {alone['test_accuracy']:.3f}")
    assert cluster["test_accuracy"] == alone["test_accuracy"] >= 0.85
