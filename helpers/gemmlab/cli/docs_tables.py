"""`gemmlab bench --report`: fills the tables of the README and the manual from the recording."""

import re
from pathlib import Path

from gemmlab.files import write_whole
from gemmlab.measuring import results, tables
from gemmlab.measuring.contenders import edited_since
from gemmlab.measuring.scores import scores
from gemmlab.teaching.charts import ladder_picture

PAGES = ("README.md", "docs/performance.md")
PICTURE = "docs/ladder.png"
SECTION = re.compile(r"(<!-- bench:(\w+) -->).*?(<!-- /bench -->)", re.DOTALL)


def sections(saved: results.Results) -> dict[str, str]:
    """The text for each `<!-- bench:NAME -->` … `<!-- /bench -->` pair."""
    found = saved.measurements
    versions = ", ".join(f"{name} {version}" for name, version in saved.versions.items())
    texts = {
        "machine": f"Recorded on {saved.gpu}, with {versions}.",
        "random": tables.random_table(s for s in scores(found) if s.is_random).markdown(),
        "picked": tables.picked_table(s for s in scores(found) if not s.is_random).markdown(),
    }
    for suite in tables.TITLES:
        table = tables.suite_table(suite, found)
        texts[suite] = table.markdown() if table.rows else "Not recorded."
    return texts


def write_tables(root: Path) -> list[Path]:
    """Bring the pages and the picture under `root` up to date, and list them."""
    source = results.RECORDED / "bench.json"
    if not source.exists():
        raise ValueError(f"nothing is recorded yet: run `gemmlab bench --output {source}` on a GPU")
    saved = results.load(source)
    if edited := edited_since(saved.measurements):
        raise ValueError(
            f"{', '.join(edited)} changed after {source} was recorded: record it again"
        )
    texts = sections(saved)

    def filled(match: re.Match[str]) -> str:
        if match[2] not in texts:
            raise ValueError(f"{match[1]} is not one of the sections {list(texts)}")
        return f"{match[1]}\n{texts[match[2]]}\n{match[3]}"

    pages = {root / name: SECTION.sub(filled, (root / name).read_text("utf-8")) for name in PAGES}
    for page, text in pages.items():
        write_whole(page, text)
    if picture := ladder_picture(m for m in saved.measurements if m.suite == "ladder"):
        picture.save(root / PICTURE)
        return [*pages, root / PICTURE]
    return list(pages)
