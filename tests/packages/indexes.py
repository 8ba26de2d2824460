"""Package indexes on loopback, of the three kinds that the server installs from."""

import hashlib
import io
import json
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler
from urllib.parse import unquote

from tests.support import PATIENCE, pack, write


def tarball(path, files, compression="gz"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, f"w:{compression}") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text.encode()), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return path


class Index:
    """A folder that `handler` serves. It keeps each request, and wants the `login` if it has one."""

    login = None

    def __init__(self, folder):
        self.folder = folder
        self.requests = []
        self.url = folder.as_uri()
        self.is_open = threading.Event()
        self.is_open.set()

    def handler(self):
        index = self

        class Handler(SimpleHTTPRequestHandler):
            def __init__(self, *arguments):
                super().__init__(*arguments, directory=index.folder)

            def parse_request(self):
                parsed = super().parse_request()
                index.is_open.wait(PATIENCE)
                index.requests.append(f"{self.command} {unquote(self.path)}\n{self.headers}")
                if index.login and self.headers["Authorization"] != index.login:
                    self.send_error(401)
                    return False
                return parsed

            def log_message(self, *_):
                pass

        return Handler


class PythonIndex(Index):
    def add(self, name, files=None, version="1.0", command=None):
        self.wheel(self.folder / name, name, files, version, command)
        self.publish(name)

    def wheel(self, folder, name, files=None, version="1.0", command=None):
        stem = f"{name.replace('-', '_')}-{version}"
        metadata = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        if command:
            metadata["entry_points.txt"] = f"[console_scripts]\n{command} = {name}:main\n"
        files = files or {f"{name}.py": f"version = {version!r}\ndef main(): print('{name} ran')"}
        files = files | {f"{stem}.dist-info/{k}": v for k, v in metadata.items()}
        return pack(folder / f"{stem}-py3-none-any.whl", files)

    def add_source(self, name):
        """Adds a package that has no wheel until its own code has built one."""
        wheel = self.wheel(self.folder / "built", name)
        backend = (
            "import pathlib\n"
            "def build_wheel(folder, config_settings=None, metadata_directory=None):\n"
            f"    pathlib.Path(folder, {wheel.name!r}).write_bytes({wheel.read_bytes()!r})\n"
            f"    return {wheel.name!r}\n"
        )
        project = '[build-system]\nrequires = ["alpha"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        files = {f"{name}-1.0/pyproject.toml": project, f"{name}-1.0/backend.py": backend}
        tarball(self.folder / name / f"{name}-1.0.tar.gz", files)
        self.publish(name)

    def publish(self, name):
        links = (f'<a href="{file.name}">{file.name}</a>' for file in (self.folder / name).glob("*-*"))
        write(self.folder / name / "index.html", "".join(links))


class NpmRegistry(Index):
    def add(self, name, **more):
        manifest = {"name": name, "version": "1.0.0", "bin": {f"{name}-cli": "cli.js"}, **more}
        files = {
            "package/package.json": json.dumps(manifest),
            "package/index.js": f"module.exports = '{name} loaded'",
            "package/cli.js": f"#!/usr/bin/env node\nconsole.log('{name} ran')",
        }
        path = f"files/{name}/-/{name}-1.0.0.tgz"
        digest = hashlib.sha1(tarball(self.folder / path, files).read_bytes()).hexdigest()
        versions = {"1.0.0": manifest | {"dist": {"tarball": f"{self.url}/{path}", "shasum": digest}}}
        write(self.folder / name, json.dumps({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}))


class CondaChannel(Index):
    def __init__(self, folder):
        super().__init__(folder)
        self._packages = {}
        self._publish()

    def add(self, name, files, version="1.0"):
        about = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "noarch", "depends": []}
        paths = [{"_path": path, "path_type": "hardlink"} for path in files]
        info = {
            "info/index.json": json.dumps(about),
            "info/paths.json": json.dumps({"paths_version": 1, "paths": paths}),
        }
        file = tarball(self.folder / f"noarch/{name}-{version}-0.tar.bz2", files | info, compression="bz2")
        self._packages[file.name] = about | {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
        self._publish()

    def downloads(self):
        return [request for request in self.requests if request.startswith("GET") and ".tar.bz2" in request]

    def _publish(self):
        write(self.folder / "noarch/repodata.json", json.dumps({"packages": self._packages}))
