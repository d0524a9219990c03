"""Run the README's and docs' examples and the notebooks, on the installed package.

Usage: python .ci/examples.py [FILE ...]

Each file runs in a kernel of its own, in an empty folder. A page's `python` and `bash` blocks run
in order. An error fails the run, and so does a warning or a notebook stored with its outputs.
"""

import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
ARVIZ_NOTICE = "ArviZ is undergoing a major refactor"  # version 0.23 prints it once a day


def notebook_of(path: Path) -> nbformat.NotebookNode:
    if path.suffix == ".ipynb":
        return nbformat.read(path, as_version=4)
    blocks = BLOCK.findall(path.read_text("utf-8"))
    sources = [code if kind == "python" else f"%%bash -e\n{code}" for kind, code in blocks]
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(x) for x in sources])


def faults(notebook: nbformat.NotebookNode) -> list[str]:
    if any(cell.get("outputs") for cell in notebook.cells):
        return ["It is stored with its outputs."]
    with TemporaryDirectory() as folder:
        config = Config(KernelManager={"transport": "ipc", "ip": f"{folder}/.kernel"})
        try:
            NotebookClient(notebook, config=config, timeout=1200).execute(cwd=folder)
        except CellExecutionError as error:
            return [str(error)]
    printed = [x.get("text", "") for cell in notebook.cells for x in cell.get("outputs", [])]
    return [text for text in printed if "Warning: " in text and ARVIZ_NOTICE not in text]


def main(paths: list[Path]) -> int:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    failed = 0
    for path in paths:
        if (notebook := notebook_of(path)).cells:
            found = faults(notebook)
            failed += bool(found)
            print(f"{'FAILED' if found else 'ran'} {path.name}", *found, sep="\n", flush=True)
    return int(failed > 0)


if __name__ == "__main__":
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    sys.exit(main([Path(name) for name in sys.argv[1:]] or sorted(pages)))
