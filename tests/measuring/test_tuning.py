"""The planner's constants: where they come from, and how a user's own replace them."""

import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime
from gemmlab.cli import calibrate, main
from gemmlab.measuring import results, tuning
from gemmlab.measuring.problems import Problem
from gemmlab.measuring.tuning import collecting, sample, timings
from gemmlab.operations import cost, request
from gemmlab.runtime import fitted_constants, notices
from gemmlab.runtime.fitted_constants import Constants, kernel_constants

SHIPPED = fitted_constants.read(fitted_constants.SHIPPED)
BENCHMARK = results.RECORDED / "bench.json"


def forget():
    for cached in fitted_constants.constants_for, kernel_constants, request._place:
        cached.cache_clear()


@pytest.fixture(autouse=True)
def own_folder(simulator_only, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMLAB_DEVICE", "h100")
    monkeypatch.setattr(fitted_constants, "cache_folder", lambda: tmp_path / "mon cache")
    (tmp_path / "mon cache/planner").mkdir(parents=True)
    forget()
    yield
    forget()


def slices():
    return gl.plan(np.empty((32, 8192), np.float32), np.empty((8192, 32), np.float32)).split_k


@pytest.mark.release
def test_the_shipped_constants_are_the_fit_of_the_shipped_timings():
    found = tuning.refit(timings.load(), {}, {})
    assert found.constants == pytest.approx(SHIPPED, rel=0.01)
    assert found.after.mean() < 0.033 < found.before.mean()
    assert np.quantile(found.after, 0.95) < 0.16


def test_the_fit_has_not_seen_the_benchmarks_shapes():
    """Tiny products come up in any draw."""
    shapes = {m.problem.shape for m in results.load(BENCHMARK).measurements}
    seen = {case.problem.shape for case in timings.load().times}
    assert not [shape for shape in shapes & seen if np.prod(shape) > 2**20]


def test_a_gpus_own_constants_come_first_and_serve_no_other(monkeypatch):
    assert slices() > 1
    path = fitted_constants.own_file("H100")
    path.write_text('\ufeff{"format": 2,\n"constants": {"reduce": 1e6, "gone": 2}}', newline="\r\n")
    forget()
    assert slices() == 1
    assert fitted_constants.constants_for("H100")["pack"] == SHIPPED["pack"]
    monkeypatch.setenv("GEMMLAB_DEVICE", "a100")
    assert slices() > 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 2, "constants": {"redu', "Unterminated"),
        ("", "Expecting value"),
        ("[]", "no constants"),
        ('{"constants": {"reduce": 1e6}}', "no constants"),
        ('{"format": 1, "constants": {"reduce": 1e6}}', "its format is 1"),
        *(
            (f'{{"format": 2, "constants": {{"reduce": 1e6, "l2_rate": {x}}}}}', "l2_rate cannot")
            for x in ("0", "-1", "NaN", "1e300", '"fast"', "null")
        ),
    ],
)
def test_a_damaged_or_stale_file_is_ignored_with_a_note(text, cause, monkeypatch, capsys):
    monkeypatch.setattr(notices, "_said", set())
    (path := fitted_constants.own_file("H100")).write_text(text)
    assert fitted_constants.constants_for("H100") == SHIPPED
    note = capsys.readouterr().err
    assert all(words in note for words in (str(path), cause, "gemmlab calibrate"))
    assert path.read_text() == text


def test_what_has_no_entry_gets_the_defaults_and_a_variant_its_stages():
    device, case = runtime.DEVICES["h100"], sample.Case(Problem(512, 512, 512, "f16"), "mma")
    mma, choice = next(iter(sample.choices(case, device).values()))
    new = kernel_constants(device.name, *dataclasses.replace(mma, name="new").cost_key(choice))
    assert (new.tiling, new.start, new.pack) == (1, Constants().start, SHIPPED["pack"])
    variant = mma.variant(name="mine", GROUP=4).variant(GROUP=2)
    assert variant.estimate(choice, device) == mma.estimate(choice, device)


@pytest.mark.parametrize("gpu", ["t4", "a100", "rtx5090"])
def test_a_round_asks_a_gpu_only_for_what_it_can_run(gpu):
    device = runtime.DEVICES[gpu]
    offered = [
        x for case in islice(sample.cases(0), 120) for x in sample.choices(case, device).values()
    ]
    assert {"mma", "registers", "thin", "semiring"} <= {stage.name for stage, _ in offered}
    assert all(stage.runs_on(device, choice.product.type) for stage, choice in offered)


def test_the_collector_times_each_choice_and_keeps_its_deadline(fake_gpu, monkeypatch):
    monkeypatch.setattr(collecting, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(collecting, "WORTH_COMPILING", (0, 1))
    case = sample.Case(Problem(8, 16, 64, "int8", "nt"), "dp4a")
    ((found, times),) = collecting.collect([case], 600)
    assert found == case
    assert set(times) <= set(sample.choices(case, runtime.get_backend().device))
    assert list(times.values()) == [pytest.approx(fake_gpu.ours * 1e6)] * max(2, len(times))
    assert not list(collecting.collect([case], 0))


@pytest.fixture(scope="module")
def slow_reducer():
    """A T4 on which split-K's reduction is far dearer than the H100's constants say."""
    found, truth = timings.Timings(runtime.DEVICES["t4"]), {"reduce": 40, "memory_rate": 3e5}
    for case in islice(sample.cases(0), 130):
        for key, (stage, choice) in list(sample.choices(case, found.device).items())[:12]:
            constants = kernel_constants("T4", *stage.cost_key(choice))._replace(**truth)
            time = cost.predict(stage.work(choice, found.device), constants)
            found.times.setdefault(case, {})[key] = time
    return found


def test_calibrate_keeps_a_fit_only_if_it_chooses_better(slow_reducer, tmp_path, capsys):
    slow_reducer.save(path := tmp_path / "mes temps.json")
    assert timings.load(path) == slow_reducer
    assert main(["calibrate", "--timings", str(path)]) == 0
    own = fitted_constants.own_file("T4")
    assert fitted_constants.read(own)["reduce"] == pytest.approx(40, rel=0.2)
    forget()
    written = own.stat().st_mtime_ns
    assert main(["calibrate", "--timings", str(path)]) == 0
    assert capsys.readouterr().out.endswith("The constants in use are kept.\n")
    assert own.stat().st_mtime_ns == written


def test_an_interrupted_calibration_keeps_its_timings(slow_reducer, monkeypatch, capsys):
    def collect(cases, seconds):
        yield from islice(slow_reducer.times.items(), 3)
        raise KeyboardInterrupt

    gpu = type("Gpu", (), {"name": "gpu", "device": slow_reducer.device})
    monkeypatch.setattr(calibrate.runtime, "get_backend", gpu)
    monkeypatch.setattr(collecting, "collect", collect)
    assert main(["calibrate", "--only", "planner"]) == 130
    (path,) = fitted_constants.own_file("T4").parent.iterdir()
    assert main(["calibrate", "--timings", str(path)]) == 1
    assert "only 3 products were timed" in capsys.readouterr().err


@pytest.mark.parametrize("damage", ["cut", "format", 0, float("nan"), "slow"])
def test_damaged_timings_are_refused(damage, slow_reducer, tmp_path, capsys):
    slow_reducer.save(path := tmp_path / "timings.json")
    document = json.loads(path.read_bytes())
    if damage == "format":
        document["format"] += 1
    elif damage != "cut":
        document["products"][0][2][2] = damage
    path.write_text(json.dumps(document)[: 500 if damage == "cut" else None])
    assert main(["calibrate", "--timings", str(path)]) == 1
    assert f"{path} is damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--only planner", "real GPU"),
        ("--seconds nan", "positive"),
        ("--only planner --output x", "--output is only"),
    ],
)
def test_calibrate_names_what_stops_it(options, words, capsys):
    assert main(["calibrate", *options.split()]) == 1
    assert words in capsys.readouterr().err


@pytest.mark.gpu
def test_a_real_gpu_is_timed(monkeypatch):
    monkeypatch.undo()
    case = sample.Case(Problem(256, 256, 4096, "f16"))
    ((_, times),) = collecting.collect([case], 120)
    assert len(times) > 1
    assert all(1 < time < 1000 for time in times.values())
