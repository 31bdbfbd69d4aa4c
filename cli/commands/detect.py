"""`fraudline detect`: runs a scoring worker."""

from pathlib import Path
from typing import Annotated

import typer

from ...stream.settings import Settings
from ...stream.worker.options import StartMode, WorkerOptions
from ..options.common import ModelDirectoryOption
from ..options.settings import with_settings


@with_settings
def run_command(
    settings: Settings,
    model_directory: ModelDirectoryOption,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port for /health and /metrics. Default: the first free from 6066."),
    ] = None,
    host: Annotated[str, typer.Option(help="The address for /health and /metrics.")] = "127.0.0.1",
    context_fields: Annotated[
        list[str] | None,
        typer.Option("--carry", metavar="FIELD", help="Copy this event field into each alert's context."),
    ] = None,
    shadow_directory: Annotated[
        Path | None,
        typer.Option("--shadow", metavar="DIR", help="Also score with this model, without publishing its alerts."),
    ] = None,
    start_mode: Annotated[
        StartMode | None,
        typer.Option("--start", help="Where a consumer group that has never run starts. Ignored afterwards."),
    ] = None,
    allows_duplicates: Annotated[
        bool, typer.Option("--allow-duplicates", help="Alert again when a producer redelivers an event.")
    ] = False,
) -> None:
    """Run one worker. Start more to scale out."""
    import asyncio

    from ...detector.model.storage import load_model
    from ...stream.sockets import open_listener
    from ...stream.worker.app import Worker
    from ...stream.worker.probes import DEFAULT_PORT
    from ...stream.worker.shadow import load_shadow

    options = WorkerOptions(tuple(context_fields or ()), start_mode, allows_duplicates)
    model = load_model(model_directory, scoring_only=True)
    shadow = load_shadow(model, shadow_directory) if shadow_directory else None

    async def run_worker() -> None:
        listener = open_listener(host, port, DEFAULT_PORT)
        await Worker(settings, model, listener, options, shadow).run()

    asyncio.run(run_worker())
