"""The README and the manual: their examples run, their links lead somewhere, nothing is missing."""

import argparse
import os
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import gemmlab as gl
from gemmlab.cli import COMMANDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"(?:#|//) ([\w/]+\.(?:py|cu))\n")


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each([page for page in PAGES if "```python" in read(page)])
def test_examples_run(page, tmp_path, monkeypatch, run_python):
    """A page is one script. A block that opens with a file's name is saved as that file instead."""
    text, script = read(page), []
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if named := FILE_NAME.match(code):
            path = tmp_path / named[1]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code, encoding="utf-8")
        elif language == "python" and ("import torch" not in code or find_spec("torch")):
            in_place = "\n" * text.count("\n", 0, block.start(2)) + code  # for true line numbers
            script.append(f"exec(compile({in_place!r}, {str(page)!r}, 'exec'))")
    monkeypatch.chdir(tmp_path)
    run_python("\n".join(script), PYTHONPATH=os.pathsep.join(sys.path))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@each(PAGES)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\(([^):]+)\)", BLOCK.sub("", read(page))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_api_page_has_exactly_the_public_names():
    text = read("docs/api.md")
    assert set(re.findall(r"\bgl\.(\w+)", text)) == set(gl.__all__)
    assert set(re.findall(r"\bgl\.draw\.(\w+)", text)) == set(gl.draw.__all__)


def test_the_api_page_has_every_stage_with_its_types():
    rows = [line for line in read("docs/api.md").splitlines() if line.startswith("| `")]
    for name, stage in gl.STAGES.items():
        assert any(f"`{name}`" in row and f"| {', '.join(stage.types)} |" in row for row in rows)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_api_page_has_every_command_and_option(command):
    parser = argparse.ArgumentParser(add_help=False)
    import_module(f"gemmlab.cli.{command}").add_arguments(parser)
    text = read("docs/api.md")
    for word in f"gemmlab {command}", *re.findall(r"--[\w-]+", parser.format_usage()):
        assert word in text
