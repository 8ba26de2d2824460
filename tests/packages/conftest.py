import base64

import pytest

from tests.packages.indexes import NpmRegistry, PythonIndex
from tests.support import need, running, write

PASSWORD = "password-of-the-operator"


@pytest.fixture
def index(world, monkeypatch):
    """The operator's Python index, which wants a login."""
    index = PythonIndex(world.root / "index")
    index.add("alpha")
    index.add("alpha", version="2.0", command="alpha-cli")
    index.login = f"Basic {base64.b64encode(f'operator:{PASSWORD}'.encode()).decode()}"
    with running(index.handler()) as index.url:
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url.replace("//", f"//operator:{PASSWORD}@"))
        monkeypatch.setenv("UV_CACHE_DIR", str(world.root / "uv"))
        yield index


@pytest.fixture
def registry(world):
    """The operator's npm registry, which wants a token."""
    need("npm")
    registry = NpmRegistry(world.root / "registry")
    registry.login = f"Bearer {PASSWORD}"
    with running(registry.handler()) as registry.url:
        place = registry.url.removeprefix("http:")
        write(world.home / ".npmrc", f"registry={registry.url}/\n{place}/:_authToken={PASSWORD}\n")
        registry.add("beta")
        yield registry
