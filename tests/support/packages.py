"""Real packages for tests, downloaded once into .tools/, and an index on loopback that serves them.

files = read_project_files(download_sdist("toolz", "1.2.0"))
with serve_package_index() as index:  # Serves WHEELS, and npm packages on request.
    sandbox = Sandbox(index.build_sandbox_settings())  # lets setup reach it
    ...
    assert not index.requests  # every path that was asked for
"""

import fcntl
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from app.settings.sections.sandbox import SandboxSettings

PACKAGE_CACHE_DIRECTORY = Path(__file__).parents[2] / ".tools/packages"
WHEELS = (
    "pytest==8.4.2",
    "iniconfig==2.1.0",
    "packaging==25.0",
    "pluggy==1.6.0",
    "pygments==2.19.2",
    "setuptools==80.9.0",
    "wheel==0.45.1",
    "setuptools-git-versioning==2.1.0",
    "coverage==7.10.7",
    "pycodestyle==2.14.0",
    "six==1.17.0",
)
# The day as of which npm resolves whatever the named packages depend on.
NPM_DATE = "2027-01-05"


def _get_cached_directory(kind, names, populate):
    """Return a cached directory. The first process that needs it calls `populate`."""
    PACKAGE_CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    directory = (
        PACKAGE_CACHE_DIRECTORY / f"{kind}-{hashlib.sha256(repr(names).encode()).hexdigest()[:12]}"
    )
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            draft = directory.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            populate(draft)
            draft.rename(directory)
    return directory


def _run_command(directory, *command):
    completed = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert completed.returncode == 0, (
        f"{' '.join(command)} failed:\n{completed.stdout}{completed.stderr}"
    )


def _download(directory, *arguments):
    _run_command(
        directory, sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", *arguments
    )


def _get_unpacked_release(kind, name, download):
    def populate(directory):
        download(directory)
        (archive,) = directory.iterdir()
        with tarfile.open(archive) as tar:
            tar.extractall(directory, filter="data")
        archive.unlink()

    (root,) = _get_cached_directory(kind, name, populate).iterdir()
    return root


def download_sdist(name, version):
    """Return the directory of an unpacked source distribution. Do not write to it."""
    pin = f"{name}=={version}"
    return _get_unpacked_release(
        "sdist", pin, lambda directory: _download(directory, "--no-binary", name, pin)
    )


def download_npm_release(name, version):
    """Return the directory of an unpacked npm release. Do not write to it."""
    pin = f"{name}@{version}"
    return _get_unpacked_release(
        "npm", pin, lambda directory: _run_command(directory, "npm", "pack", "--silent", pin)
    )


def read_project_files(root):
    """A release's files as its repository would have them, without what packaging added."""
    paths = (path.relative_to(root) for path in sorted(root.rglob("*")) if path.is_file())
    return {
        str(path): (root / path).read_bytes()
        for path in paths
        if not path.parts[0].endswith(".egg-info")
    }


def _download_wheels(pins):
    return _get_cached_directory(
        "wheels", pins, lambda directory: _download(directory, "--only-binary", ":all:", *pins)
    )


def get_pytest_toolchain(*pins):
    """Return a virtual environment with pytest and `pins`, as a toolchain that needs no setup."""
    python = Path(sys.executable).resolve()
    all_pins = tuple(dict.fromkeys((*WHEELS, *pins)))
    wheels = _download_wheels(all_pins)

    def populate(directory):
        _run_command(directory, str(python), "-m", "venv", "--without-pip", ".")
        pip = (sys.executable, "-m", "pip", "--python", str(directory / "bin/python"))
        _run_command(
            directory,
            *pip,
            "install",
            "--quiet",
            "--no-index",
            "--find-links",
            str(wheels),
            "pytest",
            *pins,
        )

    return _get_cached_directory("pytest", (all_pins, python, sys.version), populate).resolve()


def get_npm_toolchain(*pins):
    """Return a directory with `pins` installed in node_modules/, and their programs in bin/."""

    def populate(directory):
        _run_command(directory, "npm", "install", "--prefix", ".", "--before", NPM_DATE, *pins)
        (directory / "bin").symlink_to("node_modules/.bin")

    return _get_cached_directory("npm-toolchain", pins, populate).resolve()


def _download_npm_tarballs(pins):
    """Install `pins`, and return a directory with a tarball of each installed package."""

    def populate(directory):
        _run_command(
            directory,
            "npm",
            "install",
            "--prefix",
            ".",
            "--ignore-scripts",
            "--before",
            NPM_DATE,
            *pins,
        )
        manifests = {}
        for package_path in filter(
            None, json.loads((directory / "package-lock.json").read_text())["packages"]
        ):
            if (
                directory / package_path
            ).exists():  # optional packages for other systems are only listed
                manifest = json.loads((directory / package_path / "package.json").read_text())
                file = f"{manifest['name'].replace('/', '-')}-{manifest['version']}.tgz"
                manifests[file] = manifest
                with tarfile.open(directory / file, "w:gz", compresslevel=1) as tar:
                    tar.add(
                        directory / package_path,
                        "package",
                        filter=lambda f: None if "/node_modules" in f.name else f,
                    )
        shutil.rmtree(directory / "node_modules")
        (directory / "manifests.json").write_text(json.dumps(manifests))

    return _get_cached_directory("tarballs", pins, populate)


class PackageIndex:
    def __init__(self, url, wheels, npm):
        self.url = url
        self.requests = []
        self._files = (
            {path.name: path for path in _download_wheels(wheels).iterdir()} if wheels else {}
        )
        self._manifests = {}
        if npm:
            self._manifests = json.loads(
                (_download_npm_tarballs(npm) / "manifests.json").read_text()
            )
            self._files |= {name: _download_npm_tarballs(npm) / name for name in self._manifests}

    def add_wheel(self, pin):
        """Serve one more version of a package."""
        self._files |= {path.name: path for path in _download_wheels((pin,)).iterdir()}

    def build_sandbox_settings(self, **options):
        """Return sandbox settings that make setup install from this index."""
        env = {"PIP_INDEX_URL": f"{self.url}/simple", "npm_config_registry": f"{self.url}/npm/"}
        return SandboxSettings(setup_env=env, allowed_networks=("127.0.0.1/32",), **options)

    def _filter_optional_dependencies(self, manifest):
        """Return `manifest` without the optional packages for other platforms."""
        available_names = {other["name"] for other in self._manifests.values()}
        optional = manifest.get("optionalDependencies", {})
        return manifest | {
            "optionalDependencies": {
                name: optional[name] for name in optional if name in available_names
            }
        }

    def handle_request(self, path):
        """Return the content type and body for `path`, or None if it is not found."""
        self.requests.append(path)
        section, _, name = unquote(path).strip("/").partition("/")
        if section == "files" and name in self._files:
            return "application/octet-stream", self._files[name].read_bytes()
        if section == "simple":
            match = [
                file
                for file in self._files
                if re.sub(r"[_.]", "-", file.partition("-")[0].lower()) == name
            ]
            return "text/html", "".join(
                f'<a href="/files/{file}">{file}</a>' for file in match
            ).encode()
        versions = {
            manifest["version"]: self._filter_optional_dependencies(manifest)
            | {"dist": {"tarball": f"{self.url}/files/{file}"}}
            for file, manifest in self._manifests.items()
            if section == "npm" and manifest["name"] == name
        }
        if versions:
            document = {"name": name, "versions": versions, "dist-tags": {"latest": max(versions)}}
            return "application/json", json.dumps(document).encode()
        return None


@contextmanager
def serve_package_index(wheels=WHEELS, npm=()):
    """Serves those pinned wheels, and those pinned npm packages with their dependencies."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            match = index.handle_request(self.path)
            content_type, body = match or ("text/plain", b"")
            self.send_response(200 if match else 404)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def do_HEAD(self):  # uv asks whether the server supports range requests.
            self.do_GET()

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        index = PackageIndex(f"http://127.0.0.1:{server.server_port}", tuple(wheels), tuple(npm))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield index
        finally:
            server.shutdown()
