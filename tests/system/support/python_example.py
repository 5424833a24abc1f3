"""The program in docs/guides/python.md, and what the page says that it prints."""

import re

import harness

_PAGE = (harness.ROOT / "docs/guides/python.md").read_text()
PROGRAM, OUTPUT = re.search(r"```python\n(import .*?)```.*?```text\n(.*?)```", _PAGE, re.DOTALL).groups()
