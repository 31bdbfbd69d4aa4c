"""Runs `fraudline` with the window and drift counters disabled, to measure their overhead."""

from unittest.mock import patch

from fraudline.cli.main import main
from fraudline.stream.metrics.window_counter import WindowCounter

if __name__ == "__main__":
    with patch.object(WindowCounter, "count_windows", lambda *_: {}):
        main()
