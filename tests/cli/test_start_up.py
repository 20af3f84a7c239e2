"""What each interface loads."""

import subprocess
import sys

from tests.support.site import decisions


def test_a_run_with_nothing_to_send_loads_only_what_it_uses(tmp_path):
    decisions().to_csv(tmp_path / "d.csv")
    (tmp_path / "c.yaml").write_text(
        "models: {m: {source: {file: d.csv}, baseline: {start: 2020-01-01, end: 2021-01-01},"
        " columns: {time: day, score: score, treated: treated}}}"
    )
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "monitor",
        "run",
        "-c",
        tmp_path / "c.yaml",
    ]
    command += ["--as-of", "2022-01-02"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "Majority vote" in done.stdout and "statsmodels" in imported
    assert not imported & {"matplotlib", "jinja2", "formulaic", "patsy", "mako", "flask"}


def test_the_python_package_leaves_imports_as_they_were():
    code = "import sys, monitor, monitor.cli; monitor.analyze; print(sys.get_lazy_imports())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "normal"
