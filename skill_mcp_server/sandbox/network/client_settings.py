"""Tells the programs in a run how to reach the network: through which proxy, and whom to trust."""

import json
import os
from pathlib import Path
from urllib.request import getproxies

from skill_mcp_server.core.paths import real
from skill_mcp_server.sandbox.policy import ProxyEndpoint
from skill_mcp_server.sandbox.system import INSIDE

CLIENTS = INSIDE / "clients"
"""Holds what makes Node and aiohttp obey the proxy's variables, which by themselves they ignore."""

_CERTIFICATE_VARIABLES = """
    SSL_CERT_FILE  SSL_CERT_DIR  REQUESTS_CA_BUNDLE  CURL_CA_BUNDLE  NODE_EXTRA_CA_CERTS  GIT_SSL_CAINFO
    AWS_CA_BUNDLE  HTTPLIB2_CA_CERTS  GRPC_DEFAULT_SSL_ROOTS_FILE_PATH
""".split()


def with_proxy(variables: dict[str, str], proxy: ProxyEndpoint) -> dict[str, str]:
    url = f"http://127.0.0.1:{proxy.port}"
    added = {"HTTP_PROXY": url, "HTTPS_PROXY": url}
    if proxy.is_optional:
        reached_directly = ["localhost", "127.0.0.1", "::1"]
        if operators_list := getproxies().get("no"):
            reached_directly.append(operators_list)
        added["NO_PROXY"] = ",".join(reached_directly)
    if os.name != "nt":  # curl reads only this spelling for HTTP. On Windows the two are one.
        added |= {name.lower(): value for name, value in added.items()}
    added["SKILL_PROXY_PORT"] = str(proxy.port)  # This is for Node, because a grant may replace the others.
    added["PYTHONPATH"] = os.pathsep.join([str(CLIENTS), variables["PYTHONPATH"]])
    preload = f"--require={json.dumps(str(CLIENTS / 'node_proxy.cjs'), ensure_ascii=False)}"
    added["NODE_OPTIONS"] = f"{preload} {variables.get('NODE_OPTIONS', '')}".rstrip()
    return variables | added


def certificate_settings() -> dict[str, Path]:
    """Returns the operator's CA files and folders by their variables. A company's network often needs them."""
    settings = {}
    for name in _CERTIFICATE_VARIABLES:
        if os.path.exists(path := os.environ.get(name, "")):
            settings[name] = real(path)
    return settings
