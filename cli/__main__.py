"""Entry point for `python -m fraudline.cli`."""

from .main import main

main()
