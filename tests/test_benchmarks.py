"""The benchmarks' table, and that their commands are still the product's."""

from dataclasses import asdict

import all as benchmarks
import pytest
from commands import COMMANDS
from measure import Row
from typer.main import get_command

from panoroam.cli.commands import app


def test_the_table_works_out_ratios_and_says_what_was_not_run():
    quick = Row("Quick", "small", 9, 2, 1.5e9, ("theirs", 7), ("floor", 1.6))
    rows = {"fit/small": [asdict(quick), asdict(Row("Slow", cold=4, baseline=("theirs", 1)))]}
    table = benchmarks.table(rows, "A CPU, no GPU").replace("\N{MULTIPLICATION SIGN}", "x")
    assert "| Quick | small | 9 | 2 | 1.50 | theirs: 7 | 3.5x | floor: 1.6 | 1.25x |  |" in table
    assert "| Slow |  | 4 |  |  | theirs: 1 | 0.25x |" in table
    assert "`fit` (usual, large)" in table
    assert table.count("**unmeasured**") == 3
    assert len({line.count("|") for line in table.splitlines() if line.startswith("|")}) == 1


def test_slow_parts_and_a_gpus_run_only_when_they_can_and_are_asked_for():
    assert list(benchmarks.chosen_parts(["fit", "net*"], False)) == [
        "fit/small",
        "networks/small",
        "fit/usual",
        "fit/large",
    ]
    usual, with_gpu = (set(benchmarks.chosen_parts([], gpu)) for gpu in (False, True))
    assert "fit/large" not in usual
    assert with_gpu - usual == {"standard/usual", "networks/usual"}
    assert set(COMMANDS) == set(benchmarks.PARTS) - set(benchmarks.HOMES)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_benchmarks_options_are_its_commands(name):
    words, command = COMMANDS[name][0].replace("{on}", "--device").split(), get_command(app)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert {word for word in words if word.startswith("--")} <= {flag for part in command.params for flag in part.opts}
