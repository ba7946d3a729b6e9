import json
from xml.etree import ElementTree

from click.testing import CliRunner

from benchmarks.chart import main
from benchmarks.measure import Result
from benchmarks.report import Comparison


def results(path, **speeds):
    def runs(speed):
        return [Result(speed + noise, *[1] * 9, 0) for noise in (-9, 0, 30)]

    comparisons = [
        Comparison(name, 5000, 10, {"berth": runs(speed), "kube-scheduler": runs(100)})
        for name, speed in speeds.items()
    ]
    path.write_text(json.dumps([each.as_json() for each in comparisons]))
    return str(path)


def test_the_chart_shows_the_latest_median_of_each_workload(tmp_path):
    files = results(tmp_path / "a", plain=150, spread=400), results(tmp_path / "b", plain=250)

    CliRunner().invoke(main, [*files, f"--output={tmp_path}/c.svg"], catch_exceptions=False)

    words = " ".join(ElementTree.parse(tmp_path / "c.svg").getroot().itertext()).split()
    assert {"plain", "250", "(2.5\N{MULTIPLICATION SIGN})", "spread", "400"} <= set(words)
    assert "150" not in words


def test_another_kind_of_file_is_named(tmp_path):
    (tmp_path / "notes").write_text("[{}]")

    outcome = CliRunner().invoke(main, [f"{tmp_path}/notes", f"--output={tmp_path}/c.svg"])

    assert "notes is not from `make bench`" in outcome.output
