"""`fraudline dashboard`: runs the dashboard's web server."""

from typing import Annotated

import typer

from ...stream.settings import Settings
from ..options.settings import with_settings
from ..output import print_stdout

DEFAULT_PORT = 8066
TOKEN_VARIABLE = "FRAUDLINE_DASHBOARD_TOKEN"


@with_settings
def run_command(
    settings: Settings,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"The port to listen on. Default: the first free from {DEFAULT_PORT}."),
    ] = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. A non-loopback address requires a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(
            envvar=TOKEN_VARIABLE,
            help="The access token. Prefer the environment variable: other users can see a process's arguments. "
            "Default: a random token, which is printed in the URL.",
        ),
    ] = None,
    allowed_hosts: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-host", metavar="NAME", help="Also accept this host name, such as a proxy's. Requires a token."
        ),
    ] = None,
) -> None:
    """Serve the dashboard: monitor the detector, set θ and label alerts."""
    import asyncio

    from ...stream.dashboard.access_control import AccessControl, build_sign_in_url
    from ...stream.dashboard.server import DashboardServer
    from ...stream.sockets import get_listener_url, open_listener

    access_control = AccessControl(host, token, allowed_hosts or ())
    server = DashboardServer(settings, access_control)
    with open_listener(host, port, DEFAULT_PORT) as listener:
        url = get_listener_url(listener)
        if access_control.generated_token:
            url = build_sign_in_url(url, access_control.generated_token)
        asyncio.run(server.run(listener, lambda: print_stdout(f"The dashboard is at {url}")))
