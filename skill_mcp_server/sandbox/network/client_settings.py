"""Tells the programs in a run how to reach the network: through which proxy, and whom to trust."""

import os
from pathlib import Path
from urllib.request import getproxies

from skill_mcp_server.core.paths import real
from skill_mcp_server.sandbox.policy import ProxyEndpoint

_CERTIFICATE_VARIABLES = """
    SSL_CERT_FILE  SSL_CERT_DIR  REQUESTS_CA_BUNDLE  CURL_CA_BUNDLE  NODE_EXTRA_CA_CERTS  GIT_SSL_CAINFO
    AWS_CA_BUNDLE  HTTPLIB2_CA_CERTS  GRPC_DEFAULT_SSL_ROOTS_FILE_PATH
""".split()


def proxy_settings(proxy: ProxyEndpoint) -> dict[str, str]:
    # The two of the server's own are for `inside/`, because a grant may replace the others.
    own = {"SKILL_PROXY_PORT": str(proxy.port)}
    if proxy.carries == "nothing":
        return own
    settings = {"HTTP_PROXY": proxy.url, "HTTPS_PROXY": proxy.url}
    if proxy.carries == "remote hosts":
        reached_directly = ["localhost", "127.0.0.1", "::1"]
        if operators_list := getproxies().get("no"):
            reached_directly.append(operators_list)
        settings["NO_PROXY"] = ",".join(reached_directly)
    if os.name != "nt":  # curl reads only this spelling for HTTP. On Windows the two are one.
        settings |= {name.lower(): value for name, value in settings.items()}
    return settings | own | {"SKILL_USES_PROXY": "1"}


def certificate_settings() -> dict[str, Path]:
    """Returns the operator's CA files and folders by their variables. A company's network often needs them."""
    settings = {}
    for name in _CERTIFICATE_VARIABLES:
        if os.path.exists(path := os.environ.get(name, "")):
            settings[name] = real(path)
    return settings
