import html
import json
import os
import re
import shutil
import subprocess

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

import gemmlab as gl
from gemmlab import cli, runtime
from gemmlab.teaching.listing import Listing, highlighted
from gemmlab.teaching.slides import build
from gemmlab.teaching.slides.lessons import read_lesson

NOTEBOOKS = runtime.course_folder("notebooks")

# Runs in the deck. Figures shrink to fit, so one that has become too small counts as overflowing.
LAYOUT_FAULTS = """slides.flatMap((slide, index) => {
  const main = slide.querySelector("main") ?? slide;
  const room = main.getBoundingClientRect();
  const spills = [...main.querySelectorAll("*")].some((element) => {
    const box = element.getBoundingClientRect();
    const outside = Math.max(
      box.right - room.right, box.bottom - room.bottom, room.left - box.left, room.top - box.top);
    return (box.width && outside > 2) || element.matches("pre") &&
      element.scrollWidth > element.clientWidth + 2;
  });
  const figure = slide.querySelector(".figure");
  const zoom = figure ? new DOMMatrix(getComputedStyle(figure).transform).a : 1;
  const name = `slide ${index + 1} (${slide.firstElementChild.textContent})`;
  if (spills) return [`${name} overflows`];
  return zoom < 0.9 ? [`${name} shrinks its figure to ${zoom.toFixed(2)}`] : [];
})"""


def in_browser(deck, folder, expression):
    """The value of a JavaScript expression in the loaded deck."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    assert browser, "these tests need chromium or google-chrome on the PATH"
    page = folder / "probed.html"
    report = f"() => document.body.dataset.result = JSON.stringify({expression})"
    page.write_bytes(
        deck.read_bytes() + f"<script>addEventListener('load', {report})</script>".encode()
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync window-size=1280,900 dump-dom"
    flags += " no-sandbox" * (os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={folder / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return json.loads(html.unescape(re.search(r'data-result="(.*?)"', dom.stdout)[1]))


def layout_faults(deck, folder):
    return in_browser(deck, folder, LAYOUT_FAULTS)


def code(source, text=None, data=None):
    outputs = [new_output("stream", text=text)] if text else []
    outputs += [new_output("display_data", data)] if data else []
    return new_code_cell(source, outputs=outputs)


def lesson(folder, *cells, name="01_lesson"):
    cells = [new_markdown_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    nbformat.write(new_notebook(cells=cells), folder / f"{name}.ipynb")
    return folder / f"{name}.ipynb"


def test_a_slide_has_its_points_the_next_output_and_the_prose_as_notes(tmp_path):
    path = lesson(
        tmp_path,
        "# Tiles\n\nAn introduction.",
        "<!-- slide: Reuse\nlecture: 2.5\n- load once\n-->\nSay this.",
        code("print(6 * 7)", "42\n"),
        "And this.",
        code("print('later')", "later\n"),
        "<!-- slide: The call\nshow: code\n-->\n<!-- slide: Its result -->",
        code("# NBVAL_IGNORE_OUTPUT\nlaunch()", "done\n"),
    )
    read = read_lesson(path)
    reuse, call, result = read.slides
    assert (read.title, reuse.title, reuse.body) == ("Tiles", "Reuse", "- load once")
    assert reuse.figures == ['<pre class="text">42</pre>']
    assert reuse.notes.split() == ["Say", "this.", "And", "this."]
    assert (reuse.minutes, call.minutes) == (2.5, 0)
    assert "launch" in call.figures[0] and "NBVAL" not in call.figures[0]
    assert result.figures == ['<pre class="text">done</pre>']


def test_the_lecture_takes_marked_slides_from_every_lesson_in_order(tmp_path):
    lesson(tmp_path, "<!-- slide: Second\nlecture: 3\n- b\n-->", name="02_b")
    lesson(
        tmp_path, "<!-- slide: First\nlecture: 2\n- a\n--><!-- slide: Aside\n- c\n-->", name="01_a"
    )
    assert cli.main(["slides", str(tmp_path / "out"), "--notebooks", str(tmp_path)]) == 0
    lecture = (tmp_path / "out/tensor_cores.html").read_text()
    assert re.findall("<h2>(.*?)</h2>", lecture) == ["First", "Second"]
    assert "Minutes 2 to 5" in lecture
    assert "Aside" in (tmp_path / "out/01_a.html").read_text()


def test_text_stays_text(tmp_path):
    tag = "<script>x</script> $title"
    lesson(tmp_path, f"# {tag}", f"<!-- slide: {tag}\n- {tag}\n-->\n{tag}", code("", tag))
    assert "<script>x" not in build(tmp_path, tmp_path)[0].read_text()


def test_long_code_continues_on_further_slides(tmp_path):
    listing = Listing("long.cu", highlighted("".join(f"int x{i};\n" for i in range(60))))
    lesson(tmp_path, "<!-- slide: Long -->", code("", data={"text/html": listing._repr_html_()}))
    page = build(tmp_path, tmp_path)[0].read_text()
    assert page.count("(continued)") == 2
    assert re.findall(r"x(\d+);", page) == [str(i) for i in range(60)]


@pytest.mark.parametrize(
    ("marker", "complaint"),
    [("show: all\n- a", "show must be"), ("lecture: yes\n- a", "minutes"), ("", "is empty")],
)
def test_a_bad_marker_names_its_notebook_and_slide(tmp_path, marker, complaint):
    lesson(tmp_path, f"<!-- slide: Oops\n{marker}\n-->")
    with pytest.raises(ValueError, match=f"01_lesson.ipynb: slide 'Oops'.*{complaint}"):
        build(tmp_path, tmp_path)


def test_only_decks_are_overwritten(tmp_path):
    lesson(tmp_path, "<!-- slide: One\n- a\n-->")
    assert build(tmp_path, tmp_path) == build(tmp_path, tmp_path)
    (tmp_path / "01_lesson.html").write_text("my own page")
    with pytest.raises(FileExistsError):
        build(tmp_path, tmp_path)
    assert (tmp_path / "01_lesson.html").read_text() == "my own page"


@pytest.fixture
def lecturers_copy(tmp_path):
    notebooks = tmp_path / "term/course/notebooks"
    (notebooks / "exercises").mkdir(parents=True)
    lesson(notebooks, "<!-- slide: My own\n- a\n-->", name="01_naive")
    (tmp_path / "elsewhere/notebooks").mkdir(parents=True)
    lesson(tmp_path / "elsewhere/notebooks", "Nothing to do with the course")
    return notebooks


@pytest.mark.parametrize("start", ["exercises", ".", "..", "../..", "../../.."])
def test_the_copy_is_found_and_named(lecturers_copy, tmp_path, start, monkeypatch, capsys):
    monkeypatch.chdir(lecturers_copy / start)
    for _ in range(2):
        assert cli.main(["slides", str(tmp_path / "decks")]) == 0
    assert f"Read the lessons in {lecturers_copy}\n" in capsys.readouterr().out
    assert "My own" in (tmp_path / "decks/01_naive.html").read_text()


def test_between_two_copies_only_the_decks_folder_decides(lecturers_copy, monkeypatch, capsys):
    monkeypatch.chdir(lecturers_copy.parents[1])
    shutil.copytree("course", "last year")
    assert cli.main(["slides", "decks"]) == 1
    assert "course/notebooks, last year/notebooks" in capsys.readouterr().err
    assert cli.main(["slides", "course/decks"]) == 0
    assert f"lessons in {lecturers_copy}\n" in capsys.readouterr().out


@pytest.mark.parametrize("marked", [True, False])
def test_the_stock_course_replaces_a_lecturers_decks_only_by_name(
    lecturers_copy, tmp_path, marked, monkeypatch, capsys
):
    (deck,) = build(lecturers_copy, tmp_path / "decks")
    if not marked:  # as gemmlab 0.1.0 wrote it
        deck.write_text(re.sub('<meta name="lessons".*', "", deck.read_text()))
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert cli.main(["slides", "../decks"]) == 1
    assert "--notebooks" in capsys.readouterr().err
    assert list(deck.parent.iterdir()) == [deck] and "My own" in deck.read_text()
    assert cli.main(["slides", "../decks", "--notebooks", str(NOTEBOOKS)]) == 0
    assert "gemmlab's own lessons" in capsys.readouterr().out and "My own" not in deck.read_text()


def test_the_course_has_offline_decks_and_a_ninety_minute_lecture(tmp_path):
    notebooks = sorted(NOTEBOOKS.glob("*.ipynb"))
    decks = build(NOTEBOOKS, tmp_path)
    assert [deck.stem for deck in decks] == [*(path.stem for path in notebooks), "tensor_cores"]
    assert sum(slide.minutes for path in notebooks for slide in read_lesson(path).slides) == 90
    for deck in decks:
        assert not re.search(r'<(link|img|script)[^>]*(src|href)="(?!data:)', deck.read_text())


@pytest.mark.release
def test_no_slide_of_the_course_overflows(tmp_path):
    decks = build(NOTEBOOKS, tmp_path)
    faults = [f"{deck.name}: {fault}" for deck in decks for fault in layout_faults(deck, tmp_path)]
    assert not faults


@pytest.mark.release
def test_the_browser_check_tells_crowded_slides_from_good_ones(tmp_path):
    picture = gl.draw.split_k()._repr_mimebundle_()
    lesson(
        tmp_path,
        "<!-- slide: Good\n- a point\n-->",
        new_code_cell(outputs=[new_output("display_data", picture[0], metadata=picture[1])]),
        "<!-- slide: Wordy\n" + "- a point\n" * 20 + "-->",
        "<!-- slide: Tall -->",
        code("", "line\n" * 80),
    )
    wordy, tall = layout_faults(build(tmp_path, tmp_path)[0], tmp_path)
    assert wordy == "slide 3 (Wordy) overflows"
    assert tall.startswith("slide 4 (Tall) shrinks")


@pytest.mark.release
def test_keys_move_between_slides_and_show_the_notes(tmp_path):
    lesson(tmp_path, "<!-- slide: A\n- a\n-->\nAbout A", "<!-- slide: B\n- b\n-->\nAbout B")
    press = """["ArrowRight", "n", "End", " ", "ArrowLeft"].map((key) => {
      dispatchEvent(new KeyboardEvent("keydown", { key }));
      const title = document.querySelector(".current h2").textContent;
      return notes.hidden ? title : `${title}: ${notes.textContent.trim()}`;
    })"""
    seen = in_browser(build(tmp_path, tmp_path)[0], tmp_path, press)
    assert seen == ["A", "A: About A", "B: About B", "B: About B", "A: About A"]
