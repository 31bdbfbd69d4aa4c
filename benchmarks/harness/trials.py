"""Repeats measurements in an order that does not favour any of them."""

from collections.abc import Callable, Mapping

from fraudline.cli.output import print_stderr


def run_interleaved[Name, Result](
    repeat_count: int, trials: Mapping[Name, Callable[[], Result]]
) -> dict[Name, list[Result]]:
    """Run each of `trials` `repeat_count` times, round-robin, so that a temporary slowdown affects them all."""
    results: dict[Name, list[Result]] = {name: [] for name in trials}
    for repeat_index in range(repeat_count):
        for name, trial in trials.items():
            print_stderr(f"  {repeat_index + 1}/{repeat_count} {name}")
            results[name].append(trial())
    return results


def run_repeated[Result](repeat_count: int, name: str, trial: Callable[[], Result]) -> list[Result]:
    """Run `trial` `repeat_count` times, reporting progress under `name`."""
    return run_interleaved(repeat_count, {name: trial})[name]
