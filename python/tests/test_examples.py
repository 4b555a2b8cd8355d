"""The examples, and the code in the manual."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import after, call, plain_audit

PROJECT = Path(__file__).parents[2]


def test_the_notebook_runs_in_a_kernel():
    # The other tests here also run where only the wheel is installed.
    import nbclient
    import nbformat

    notebook = nbformat.read(PROJECT / "examples/notebook/tutorial.ipynb", as_version=4)
    nbclient.execute(notebook, timeout=120)
    shown = json.dumps([cell.get("outputs") for cell in notebook.cells])
    for part in ("12/12 cells", "<iframe", "McNemar", "12 cells reused", "doesn't verify", "Verified"):
        assert part in shown


def test_the_script_runs(server):
    server.reply = after(call("lookup", key="a"))
    printed = subprocess.check_output(
        [sys.executable, PROJECT / "examples/python/study.py", server.url, "m"], text=True
    )
    assert "0.500" in printed and "'calls': 2" in printed
    plain_audit("verify runs/first")


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_a_pages_code_runs(server, page):
    blocks = re.findall(r"```python\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)
    code = "\n".join(blocks).replace('{"provider": "ollama", "model": "smollm2"}', repr(server.model))
    assert "ollama" not in code
    Path("page.py").write_text(code)
    server.reply = after(call("lookup", key="a"))
    assert "1.000" in subprocess.check_output([sys.executable, "page.py"], text=True)
