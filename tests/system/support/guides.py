"""Runs the commands of a guide in docs/, as they are printed."""

import json
import os
import re
from pathlib import Path

from harness import BUILD, ROOT, free_port, run

# If a command fails, a server in the background would keep the pipes open.
STOP_SERVER = "trap 'kill $! 2>/dev/null || true' EXIT\n"


def follow_guide(name, folder):
    commands = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/guides" / name).read_text(), re.S | re.M)
    env = {"PONTIS": ROOT, "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    script = "".join(commands).replace("127.0.0.1:8080", f"127.0.0.1:{free_port()}")
    return run(Path("/bin/sh"), "-ec", STOP_SERVER + script, env=env, cwd=folder)


def replies(done, member):
    """That member of each reply of graph_predictor that the guide printed."""
    return [json.loads(line)[member] for line in done.stdout.splitlines() if f'"{member}":[' in line]
