"""The commands that need no services, run on `HISTORY_ROWS`. The capture and the tests both use these functions."""

import json
import re

from tests.contracts.inputs import HISTORY_ROWS, STORED_MODEL, write_csv

# Each option differs from its default in at least one of these models.
TRAINING_FLAGS = {
    "cost": "--objective cost --review-cost 2.5 --seed 7 --second-opinion ocsvm --k-best 3",
    "budget": "--recipe paper --objective alerts-per-day --alerts-per-day 40",
}
STUDY_FLAGS = {"ae-prf": "--runs 1 --comparison-runs 0 --protocol fresh", "one-class": "--runs 1 --k-best 2"}
COMMANDS = (
    *("", "demo", "services", "data fetch", "data generate", "train", "score", "backtest", "detect", "replay"),
    *("alerts", "threshold", "status", "dead-letters", "labels", "dashboard", "study ae-prf", "study one-class"),
)


def run_offline_scenario(cli, directory):
    """Train each model of `TRAINING_FLAGS` on day 1 and backtest it. Return the outputs as JSON values."""
    table = write_csv(directory / "history.csv", HISTORY_ROWS)
    outputs = {"directory": str(directory), "manifest": {}, "backtest": {}}
    for name, flags in TRAINING_FLAGS.items():
        cli("train", table, "--day", 1, "--out", directory / name, *flags.split())
        outputs["manifest"][name] = json.loads((directory / name / "manifest.json").read_bytes())
        options = ("--walk-forward", "--against", STORED_MODEL, "--fail-under", "mcc=-1", "--fail-under", "recall=0")
        result = cli("backtest", table, "--model", directory / name, "--label", "fraud", "--json", *options)
        outputs["backtest"][name] = json.loads(result.stdout)
    return outputs


def run_study(cli, directory, name):
    table = write_csv(directory / "history.csv", HISTORY_ROWS[:320])
    return json.loads(cli("study", name, table, "--json", "--out", directory / name, *STUDY_FLAGS[name].split()).stdout)


def describe_command(cli, command):
    """Parse the `--help` of `command` into its positional arguments and the properties of each flag."""
    text = cli(*command.split(), "--help").stdout
    flags = {}
    for entry in re.findall(r"^  --.*(?:\n {3,}.*)*", text, re.MULTILINE):
        name, metavar = re.match(r"  (--[\w-]+)(?: (\S+))?", entry).groups()
        description = " ".join(re.sub(r"(?<=\w-)\n +", "", entry).split())  # lines also wrap after a hyphen
        flags[name] = {"takes_value": bool(metavar), "required": "required]" in description}
        if default := re.search(r"[\[ ]default: ([^;\]]+)", description):
            flags[name]["default"] = default[1]
        if variable := re.search(r"FRAUDLINE_\w+", description):
            flags[name]["variable"] = variable[0]
        if choices := re.fullmatch(r"<(.+\|.+)>", metavar or ""):
            flags[name]["choices"] = dict.fromkeys(choices[1].split("|"), True)
    usage = " ".join(text.split("\n\n")[0].split()).partition("[OPTIONS]")[2]
    arguments = [{"required": not word.startswith("["), "repeated": "..." in word} for word in usage.split()]
    return {"arguments": arguments, "flags": flags}
