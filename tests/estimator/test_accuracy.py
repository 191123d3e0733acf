"""The model against launches that it has never been tuned to, as GPUs timed and counted them."""

import re
from pathlib import Path

import pytest
from accuracy import outcome_of, recording, scores, table
from launches import load_cases

from gemmlab import runtime

SET = "development/third"
CASES = load_cases(SET)
MANUAL = Path(__file__).parents[2] / "docs/estimates.md"


def outcomes_of(cases, gpu):
    recorded = recording(SET, gpu)[cases[0].name]["nvrtc"]
    if recorded != ".".join(map(str, runtime.toolchain("sm_90a").version)):
        pytest.skip(f"the recorded SASS is from NVRTC {recorded}")
    return [outcome_of(case, SET, gpu) for case in cases]


def numbers(cell):
    return [float(each) for each in re.findall(r"[\d.]+", cell)]


def test_a_sample_of_the_launches():
    outcomes = outcomes_of(CASES[3::7], "h100")
    for each in outcomes:
        assert each.error < 2, each.name
        for what in "instructions", "spill traffic":
            ratio = each.count_ratio(what)
            assert ratio is None or abs(ratio - 1) <= 0.05, (each.name, what)
    found = scores(outcomes)
    assert found["median error"] < 0.12
    assert found["same limiter"] >= 0.75
    assert found["shared wavefronts within 5%"] >= found["shared wavefronts counted"] - 1


@pytest.mark.release
@pytest.mark.parametrize("gpu", ["h100", "h200"])
def test_the_manual_has_the_figures_for_all_of_them(gpu):
    found = scores(outcomes_of(CASES, gpu))
    assert found["worst"] < 2
    rows = [line.split("|") for line in MANUAL.read_text().splitlines() if line.startswith("| ")]
    column = {row[1].strip(): row[2 + (gpu == "h200")].strip() for row in rows if len(row) > 4}
    # The assembler orders a few kernels differently from one folder to another.
    for name, cell in table(found).items():
        assert numbers(cell) == pytest.approx(numbers(column[name]), rel=0.03), name
