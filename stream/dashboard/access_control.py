"""The dashboard's host, origin and token checks, and its security headers."""

import hmac
import re
import secrets
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address

from aiohttp import web

from ...detector.errors import InputError, format_option

MIN_TOKEN_LENGTH = 16
TOKEN_PARAMETER = "token"  # of the sign-in URL and the sign-in form
MAX_SESSION_COOKIES = 16

SECURITY_HEADERS = {
    # Trusted Types prevents scripts from parsing any string as markup, so event data cannot inject HTML.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_COOKIE_PREFIX = "fraudline-"
_COOKIE_NAME_PATTERN = re.compile(_COOKIE_PREFIX + "[0-9a-f]{8}")
_HOST_PATTERN = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?", re.ASCII)
_TOKEN_GENERATION_COMMAND = 'export FRAUDLINE_DASHBOARD_TOKEN="$(openssl rand -hex 16)"'


def generate_token() -> str:
    """Generate a random token that needs no escaping in a URL."""
    return secrets.token_hex(16)


def build_sign_in_url(base_url: str, token: str) -> str:
    """Build the URL that signs a browser in to the dashboard at `base_url` with a generated `token`."""
    return f"{base_url}/?{TOKEN_PARAMETER}={token}"


class AccessControl:
    """The access policy of a server that listens on `host` and also accepts the host names in `allowed_hosts`.

    Every client needs a token. If `token` is None, one is generated and exposed as `generated_token`.

    Raises `InputError` if an allowed host is malformed, if `token` is too short, or if `token` is None although other
    machines could reach the server.
    """

    def __init__(self, host: str, token: str | None, allowed_hosts: Collection[str]) -> None:
        for name in allowed_hosts:
            if _parse_host_name(name) is None:
                option = format_option("allow_host")
                raise InputError(f"{option} takes a host name, such as fraud.example.com; got {name!r}.")
        self._is_loopback_only = _is_loopback(host.lower())
        self._allowed_host_names = {"localhost", host.lower(), *map(_parse_host_name, allowed_hosts)}
        if token is None and (allowed_hosts or not self._is_loopback_only):
            exposed_hosts = ", ".join(allowed_hosts) if self._is_loopback_only else host or "every address"
            raise InputError(
                f"Other machines could reach the dashboard at {exposed_hosts}, so it requires a token: "
                f"{_TOKEN_GENERATION_COMMAND}"
            )
        if token is not None and len(token.strip()) < MIN_TOKEN_LENGTH:
            raise InputError(
                f"The token must have at least {MIN_TOKEN_LENGTH} characters. "
                f"To generate one: {_TOKEN_GENERATION_COMMAND}"
            )
        self.generated_token: str | None = None
        if token is None:
            token = self.generated_token = generate_token()
        self._token_digest = _compute_digest(token)
        # Browsers share cookies between the ports of a host, so dashboards with different tokens need different names.
        self._cookie_name = _COOKIE_PREFIX + _compute_digest(self._token_digest)[:8]

    def check_origin(self, request: web.Request) -> None:
        """Raise `HTTPForbidden` if `request` has an unknown host name (DNS rebinding) or is a cross-origin write."""
        host = request.headers.get("Host", "").lower()
        if not self._is_allowed_host(_parse_host_name(host)):
            raise web.HTTPForbidden(text=f"This host name is not allowed. See {format_option('allow_host')}.")
        if request.method not in ("GET", "HEAD") and (
            request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
            or request.headers.get("Origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}")
        ):
            raise web.HTTPForbidden(text="Cross-origin changes are not allowed.")

    def is_authenticated(self, request: web.Request) -> bool:
        """Return whether `request` has a valid bearer token or session cookie."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_valid_token(token):
            return True
        cookie = request.cookies.get(self._cookie_name, "")
        return hmac.compare_digest(_compute_digest(cookie), _compute_digest(self._token_digest))

    def is_valid_token(self, token: str) -> bool:
        """Compare `token` with the configured token in constant time."""
        return hmac.compare_digest(_compute_digest(token), self._token_digest)

    def set_session_cookie(self, request: web.Request, response: web.StreamResponse) -> None:
        """Set a session cookie on `response`, marked secure if `request` used HTTPS. It does not reveal the token."""
        is_tls = request.headers.get("Origin", "").startswith("https:")
        # Each generated token adds a cookie name, and too many would overflow the header. Browsers list oldest first.
        cookie_names = [name for name in request.cookies if _COOKIE_NAME_PATTERN.fullmatch(name)]
        for name in cookie_names[: 1 - MAX_SESSION_COOKIES]:
            response.del_cookie(name)
        response.set_cookie(self._cookie_name, self._token_digest, httponly=True, samesite="Lax", secure=is_tls)

    def _is_allowed_host(self, name: str | None) -> bool:
        # A non-loopback server accepts any IP address: with a wildcard bind, NAT or a container its public address is
        # unknown, and DNS rebinding cannot produce an IP address in the Host header.
        return name is not None and (
            name in self._allowed_host_names
            or _is_loopback(name)
            or (not self._is_loopback_only and _parse_ip_address(name) is not None)
        )


def _parse_host_name(host: str) -> str | None:
    """Return `host` in lower case without its port and brackets, or None if it is malformed."""
    match = _HOST_PATTERN.fullmatch(host.lower())
    return match and (match["ipv6"] or match["name"])


def _parse_ip_address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _parse_ip_address(name)
    return address.is_loopback if address else name == "localhost"


def _compute_digest(secret: str) -> str:
    return hmac.new(secret.strip().encode(errors="backslashreplace"), b"fraudline dashboard", "sha256").hexdigest()
