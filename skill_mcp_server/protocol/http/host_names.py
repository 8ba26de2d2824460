"""Keeps a web page from using the server through the user's browser, directly or by DNS rebinding."""

import ipaddress
import re
import socket
from urllib.parse import urlsplit

_SERVICE_NAME = re.compile(r"[\w-]+|[\w.-]+\.svc(\.cluster\.local)?")


class HostNames:
    """Judges a request's Host and Origin headers."""

    def __init__(self, *, public_url: str, on_loopback: bool) -> None:
        public = urlsplit(public_url)
        self._own_names = {"localhost", socket.gethostname().lower(), public.hostname}
        self._public_origin = f"{public.scheme}://{public.netloc}"
        self._on_loopback = on_loopback

    def allow_host(self, host: str) -> bool:
        name = _hostname(f"//{host}")
        if name in self._own_names:
            return True
        if self._on_loopback:
            return is_loopback(name)
        # Rebinding needs a name in the public DNS. An address is none, nor is a service's name in compose or a cluster.
        return _address(name) is not None or _SERVICE_NAME.fullmatch(name) is not None

    def allow_origin(self, origin: str, *, host: str) -> bool:
        if origin in (f"http://{host}", self._public_origin):
            return True
        return self._on_loopback and is_loopback(_hostname(origin))


def is_loopback(name: str) -> bool:
    address = _address(name)
    return name == "localhost" or (address is not None and address.is_loopback)


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
