"""Checks a wheel's contents, then installs it outside the checkout and runs a smoke test."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
import zipfile
from contextlib import contextmanager
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("cli", "replay", "stream", "offline", "detector")


def check_contents(wheel_path):
    """Assert that `wheel_path` contains exactly the packages' tracked files, under fraudline/."""
    names = zipfile.ZipFile(wheel_path).namelist()
    actual = {name for name in names if not re.match(r"fraudline-[^/]+\.dist-info/", name)}
    sources = subprocess.check_output(["git", "ls-files", *PACKAGES], cwd=REPOSITORY_ROOT, text=True).splitlines()
    expected = {f"fraudline/{name}" for name in [*sources, *(f"{package}/py.typed" for package in PACKAGES)]}
    assert actual == expected, f"Missing files: {sorted(expected - actual)}. Unexpected: {sorted(actual - expected)}."
    print(f"The wheel contains the {len(actual)} source files, templates and markers, all inside fraudline/.")


def install_wheel(wheel_path, venv_directory):
    """Install `wheel_path` and its pinned dependencies into a new `venv_directory`."""
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, venv_directory], check=True)
    options = ["--quiet", "--python", venv_directory, "--constraints", REPOSITORY_ROOT / "constraints.txt"]
    subprocess.run(["uv", "pip", "install", *options, wheel_path], check=True)


def run_smoke_test(venv_directory, home_directory):
    """Run the demo, a backtest and the dashboard from `venv_directory`, in `home_directory`."""
    # PATH has only the environment's programs, so the test cannot depend on a system Redis or Java.
    bin_directory = venv_directory / "bin"
    (bin_directory / "lscpu").symlink_to(shutil.which("lscpu"))  # scikit-learn uses it to count cores.
    environment = {"PATH": str(bin_directory), "HOME": str(home_directory), "LANG": "C.UTF-8"}
    options = {"cwd": home_directory, "env": environment, "text": True}

    def run_command(command):
        print(f"$ {command}", flush=True)
        return subprocess.check_output(command.split(), timeout=300, **options)

    @contextmanager
    def run_in_background(command):
        print(f"$ {command}", flush=True)
        with subprocess.Popen(command.split(), stdout=subprocess.PIPE, **options) as process:
            try:
                yield process.stdout
            finally:
                process.terminate()

    run_command("fraudline data generate --rows 20000 --out rows.csv")
    match = re.search(r"Frauds caught\s+([1-9]\d*)", run_command("fraudline demo --data rows.csv --speed max"))
    assert match, "The demo caught no fraud."

    run_command("fraudline train rows.csv --day 1 --out model")
    metrics = json.loads(run_command("fraudline backtest rows.csv --model model --day 2 --json --report report.html"))
    assert metrics["tp"] == int(match[1]), f"The demo caught {match[1]} frauds, but the backtest {metrics['tp']}."
    assert "</html>" in (home_directory / "report.html").read_text()

    with run_in_background("fraudline services --embedded --redis-port 0") as services_output:
        environment.update(services_output.readline().split()[1].split("=") for _ in range(2))
        with run_in_background("fraudline dashboard --port 0") as dashboard_output:
            base_url, _, token = dashboard_output.readline().split()[-1].partition("/?token=")
            for path, expected in {"/": "Fraudline", "/main.js": "import", "/api/state": "parts"}.items():
                request = urllib.request.Request(base_url + path, headers={"Authorization": f"Bearer {token}"})
                with urllib.request.urlopen(request, timeout=60) as response:
                    assert expected in response.read().decode(), f"{path} does not contain {expected!r}."


def main(wheel_path):
    check_contents(wheel_path)
    with tempfile.TemporaryDirectory() as temporary_directory:
        venv_directory = Path(temporary_directory, "env")
        install_wheel(wheel_path, venv_directory)
        run_smoke_test(venv_directory, Path(temporary_directory))
    print("The demo, a backtest with its report, and the dashboard all ran from the wheel.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
