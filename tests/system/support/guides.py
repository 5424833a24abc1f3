"""Runs the commands of a guide in docs/, as they are printed."""

import os
import re
from pathlib import Path

from harness import BUILD, ROOT, run


def follow_guide(name, folder):
    commands = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/guides" / name).read_text(), re.S | re.M)
    env = {"PONTIS": ROOT, "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
    return run(Path("/bin/sh"), "-ec", "".join(commands), env=env, cwd=folder)
