"""`fraudline services`: runs Kafka and Redis locally, without Docker."""

import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from ...detector.errors import InputError
from ...stream.settings import HASH_KEY_VARIABLE
from ..output import print_stderr

DEFAULT_KAFKA_PORT = 9092
DEFAULT_REDIS_PORT = 6379
LIVENESS_CHECK_INTERVAL_SECONDS = 0.5


def run_command(
    is_embedded: Annotated[
        bool,
        typer.Option(
            "--embedded", help="Use mock services that need no installation. For evaluation, with one worker."
        ),
    ] = False,
    kafka_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"The Kafka port; 0 selects a free port. Default: {DEFAULT_KAFKA_PORT}."),
    ] = None,
    redis_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The Redis port; 0 selects a free port.")
    ] = DEFAULT_REDIS_PORT,
    data_directory: Annotated[
        Path | None,
        typer.Option(
            "--dir",
            file_okay=False,
            help="Keep topics and keys here. Default: fraudline/services in XDG_DATA_HOME, or in ~/.local/share.",
        ),
    ] = None,
    is_temporary: Annotated[
        bool, typer.Option("--temporary", help="Start with no topics or keys, and delete them on exit.")
    ] = False,
) -> None:
    """Run Kafka and Redis on loopback until Ctrl-C, and print their connection settings."""
    from ..local_services.data_directory import ensure_data_directory
    from ..local_services.hash_key import ensure_hash_key
    from ..local_services.kafka import EmbeddedKafka, LocalKafka
    from ..local_services.redis import LocalRedis, create_embedded_redis
    from ..local_services.server import LocalServer

    if is_temporary and data_directory:
        raise InputError("Specify only one of --dir and --temporary.")
    if is_embedded and kafka_port:
        print_stderr("--kafka-port is ignored: the embedded broker selects a random port.")
    if is_embedded and data_directory:
        print_stderr("--dir is ignored: the embedded services do not persist data.")
    data_directory = None if is_embedded or is_temporary else ensure_data_directory(data_directory)
    hash_key = ensure_hash_key(data_directory)
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)

    kafka: EmbeddedKafka | LocalKafka
    with suppress(KeyboardInterrupt), ExitStack() as exit_stack:
        if is_embedded:
            redis = exit_stack.enter_context(create_embedded_redis(redis_port))
            kafka = exit_stack.enter_context(EmbeddedKafka())
        else:
            kafka_port = DEFAULT_KAFKA_PORT if kafka_port is None else kafka_port
            redis = exit_stack.enter_context(LocalRedis(redis_port, data_directory and data_directory / "redis"))
            kafka = exit_stack.enter_context(LocalKafka(kafka_port, data_directory and data_directory / "kafka"))
        print(f"export FRAUDLINE_KAFKA={kafka.address}\nexport FRAUDLINE_REDIS={redis.url}")
        print(f"export {HASH_KEY_VARIABLE}={hash_key}", flush=True)
        print_stderr("Kafka and Redis are running. Paste those lines into another terminal; Ctrl-C stops both.")
        if data_directory:
            print_stderr(f"Topics and keys are kept in {data_directory}. To start empty, stop and delete it.")
        else:
            flag = "--embedded" if is_embedded else "--temporary"
            print_stderr(f"Alerts, labels and θ are deleted on exit. To keep them, omit {flag}.")
        child_servers = [server for server in (kafka, redis) if isinstance(server, LocalServer)]
        while True:
            time.sleep(LIVENESS_CHECK_INTERVAL_SECONDS)
            for server in child_servers:
                server.require_running()
