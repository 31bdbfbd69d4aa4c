"""`fraudline data`: downloads or generates sample transactions."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ...detector.errors import InputError
from ..output import print_stderr

app = typer.Typer(no_args_is_help=True, help="Download or generate sample transactions.")


@app.command("fetch")
def fetch_data(
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="FILE", help="The output file. Default: under fraudline in your cache directory."
        ),
    ] = None,
    url: Annotated[
        str | None, typer.Option("--url", help="An alternative URL of the same file. Default: FRAUDLINE_DATA_URL.")
    ] = None,
) -> None:
    """Download CCFD (151 MB), verify its SHA-256, and print its path."""
    from rich.console import Console
    from rich.progress import Progress

    from ...offline.datasets.download import CCFD_BYTES, fetch_ccfd, is_ccfd

    if output_path and output_path.is_file() and not is_ccfd(output_path):
        raise InputError(f"{output_path} exists and is not CCFD. Remove it, or choose another --out.")
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        task_id = progress.add_task("Downloading CCFD", total=CCFD_BYTES)
        ccfd_path = fetch_ccfd(output_path, url, lambda byte_count: progress.update(task_id, completed=byte_count))
    print_stderr(
        "CCFD, by Worldline and the Machine Learning Group of the Université Libre de Bruxelles, under the Open "
        "Database License. SHA-256 verified."
    )
    print(ccfd_path)


@app.command("generate")
def generate_data(
    output_path: Annotated[
        Path,
        typer.Option(
            "--out", metavar="FILE", help="The output file: .parquet, or .csv, .tsv or .jsonl, optionally .gz."
        ),
    ],
    row_count: Annotated[int, typer.Option("--rows", min=1, help="The number of transactions.")] = 100_000,
    seed: Annotated[int, typer.Option(min=0, help="The random seed. The same seed produces the same rows.")] = 0,
    is_wide: Annotated[
        bool,
        typer.Option("--wide", help="Write 120 numeric, categorical, boolean and date columns, with missing values."),
    ] = False,
    has_cards: Annotated[
        bool, typer.Option("--cards", help="Write 60 days of raw card traffic, for training with --card.")
    ] = False,
) -> None:
    """Write synthetic transactions: by default, two days with CCFD's columns."""
    from ...offline.datasets.synthetic import write_synthetic_transactions

    if is_wide and has_cards:
        raise InputError("Specify --wide or --cards, not both.")
    write_synthetic_transactions(output_path, row_count, seed, is_wide, has_cards=has_cards)
    print_stderr(
        f"Wrote {row_count:,} synthetic transactions to {output_path}. Results on them do not apply to real fraud."
    )
