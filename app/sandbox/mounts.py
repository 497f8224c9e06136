"""Defines which host paths a sandbox can see."""

import os
import sys
import sysconfig
import zoneinfo
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from uv import find_uv_bin

from app.sandbox.overlay.mount import OverlayGroup
from app.settings.sections.sandbox import SandboxSettings

TREE_MOUNT = "/repo"
DEPENDENCIES_MOUNT = "/env"
SANDBOX_HOME = "/home/sandbox"
FALLBACK_BIN_DIRECTORY = "/run/janitor/bin"  # Provides `python` on a system that has none.
UV_DIRECTORY = "/run/janitor/uv"
# A workspace fills these with links to its tools, and to the programs that those depend on.
TOOLS_BIN_DIRECTORY = "/run/janitor/tools/bin"
SUPPORT_BIN_DIRECTORY = "/run/janitor/tools/support"
MEGABYTE = 1 << 20

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
SYSTEM_DIRECTORIES = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
# Programs need these to load and to verify certificates. The rest of /etc can hold credentials.
VISIBLE_ETC_PATTERNS = (
    "alternatives ca-certificates fonts java-* ld.so.* localtime mime.types os-release "
    "pki/ca-trust pki/tls/certs pki/tls/cert.pem protocols services ssl/cert.pem ssl/certs "
    "ssl/openssl.cnf maven/m2.conf maven/logging"
)
# A toolchain stores the passwords of private registries in these files.
CREDENTIAL_FILES = ("pip.conf", "etc/npmrc", ".condarc", "credentials", "credentials.toml")
# Bash is preferred, since models write Bash and users copy their commands from CI.
SHELL = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
SYNTHETIC_FILES = {
    "/etc/passwd": f"sandbox:x:1000:1000::{SANDBOX_HOME}:{SHELL}\n",
    "/etc/group": "sandbox:x:1000:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 ip6-localhost\n",
}


@dataclass(frozen=True)
class SandboxSpec:
    """The mounts, environment variables and ports of one sandbox."""

    tree: Path  # Writable at /repo.
    dependencies: Path  # Writable at /env.
    # These two map a host path to its path in the sandbox.
    readable: Mapping[Path, str] = field(default_factory=dict)
    writable: Mapping[Path, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    # Maps a loopback port in the sandbox to a Unix socket on the host.
    ports: Mapping[int, Path] = field(default_factory=dict)
    overlays: OverlayGroup | None = None  # Set if `tree` and `dependencies` are its views.

    @property
    def storage_directory(self) -> Path:
        """The directory that stores what is written to `tree`. Unlike a view, it always exists."""
        return self.overlays.directory if self.overlays else self.tree

    def get_mount_source(self, path: Path) -> str:
        """Return `path` as bubblewrap sees it."""
        return str(self.overlays.namespace.get_inner_path(path) if self.overlays else path)


class MountTable:
    """The mounts that all sandboxes share. Paths in `hidden` are masked."""

    def __init__(self, settings: SandboxSettings, hidden: Iterable[Path]) -> None:
        python_prefix = Path(sys.base_prefix).resolve()
        self.python = Path(sys.executable).resolve()
        self._tmpfs_bytes = str(settings.tmp_mb * MEGABYTE)
        self._toolchains = settings.toolchains
        self._uv_directory = Path(find_uv_bin()).parent

        system_paths = [Path("/", name) for name in SYSTEM_DIRECTORIES]
        self._symlinks = {path: path.readlink() for path in system_paths if path.is_symlink()}
        self._visible_paths = [
            path for path in system_paths if path.exists() and path not in self._symlinks
        ]
        for pattern in VISIBLE_ETC_PATTERNS.split():
            self._visible_paths += [path for path in Path("/etc").glob(pattern) if path.exists()]
        # Python's prefix may be ~/.local, so only these parts of it are mounted.
        python_directories = [python_prefix / name for name in ("lib", sys.platlibdir, "include")]
        python_directories += map(Path, zoneinfo.TZPATH)
        # A toolchain behind a symlink finds its own data, such as time zones, at its real path.
        real_toolchains = [path.resolve() for path in self._toolchains]
        for path in (self.python, *python_directories, *self._toolchains, *real_toolchains):
            if path.exists() and not _is_under_any(path, self._visible_paths):
                self._visible_paths.append(path)

        self._hidden_paths = [path.resolve() for path in hidden]
        site_packages = {
            Path(sysconfig.get_path("purelib", vars={"base": base}))
            for base in (sys.prefix, python_prefix)
        }
        self._hidden_paths += [
            path for path in site_packages if not _is_under_any(path.resolve(), real_toolchains)
        ]
        for prefix in (Path("/usr"), Path("/usr/local"), *self._toolchains):
            self._hidden_paths += [prefix.resolve() / name for name in CREDENTIAL_FILES]

    @property
    def search_path(self) -> str:
        """The sandbox's PATH: the project's dependencies and tools, then the host's programs."""
        directories = [
            f"{DEPENDENCIES_MOUNT}/bin",
            TOOLS_BIN_DIRECTORY,
            UV_DIRECTORY,
            *self._list_host_directories(),
            FALLBACK_BIN_DIRECTORY,
            SUPPORT_BIN_DIRECTORY,
        ]
        return ":".join(directories)

    def find_programs(self, name: str) -> list[Path]:
        """Return each of the host's programs `name` that a sandbox can run, in PATH order."""
        programs: dict[Path, Path] = {}  # By real path.
        for directory in self._list_host_directories():
            path = Path(directory, name)
            if not os.access(path, os.X_OK):
                continue
            is_mounted = directory in SYSTEM_PATH or _is_under_any(path, self._visible_paths)
            if is_mounted and _is_under_any(path.resolve(), self._visible_paths):
                programs.setdefault(path.resolve(), path)
        return list(programs.values())

    def _list_host_directories(self) -> list[str]:
        toolchains = [
            str(path / "bin" if path.is_dir() else path.parent) for path in self._toolchains
        ]
        return list(dict.fromkeys([*toolchains, *SYSTEM_PATH]))

    def build_arguments(self, spec: SandboxSpec) -> list[str]:
        """Return bubblewrap's mount options for `spec`."""
        mounts = [["--proc", "/proc"], ["--dev", "/dev"]]
        tmpfs_paths = ("/tmp", "/dev/shm", SANDBOX_HOME)
        mounts += [["--size", self._tmpfs_bytes, "--tmpfs", path] for path in tmpfs_paths]
        mounts += [["--symlink", str(target), str(path)] for path, target in self._symlinks.items()]
        mounts.append(["--symlink", str(self.python), f"{FALLBACK_BIN_DIRECTORY}/python"])
        mounts.append(["--symlink", str(self.python), f"{FALLBACK_BIN_DIRECTORY}/python3"])
        mounts += [["--ro-bind", str(path), str(path)] for path in self._visible_paths]
        for name in ("uv", "uvx"):
            mounts.append(["--ro-bind", str(self._uv_directory / name), f"{UV_DIRECTORY}/{name}"])
        mounts += self._build_masks()
        writable = [(spec.tree, TREE_MOUNT), (spec.dependencies, DEPENDENCIES_MOUNT)]
        for path, target in (*writable, *spec.writable.items()):
            mounts.append(["--bind", spec.get_mount_source(path), target])
        for path, target in spec.readable.items():
            mounts.append(["--ro-bind", spec.get_mount_source(path), target])
        mounts.sort(key=lambda mount: mount[-1].count("/"))  # A parent precedes its children.
        return [argument for mount in mounts for argument in mount]

    def _build_masks(self) -> list[list[str]]:
        """Return mounts that mask each hidden path under every visible directory that has it."""
        masks = []
        for path, target in self._mask_targets:
            if path.is_dir():
                masks.append(["--size", "4096", "--tmpfs", target])
            elif path.exists():
                masks.append(["--dev-bind", "/dev/null", target])
        return masks

    @cached_property
    def _mask_targets(self) -> list[tuple[Path, str]]:
        """Each hidden path, with each path at which a sandbox would see it."""
        sources = {root: root.resolve() for root in self._visible_paths}
        return [
            (path, str(root / path.relative_to(source)))
            for root, source in sources.items()
            for path in self._hidden_paths
            if path.is_relative_to(source)
        ]


def _is_under_any(path: Path, roots: Iterable[Path]) -> bool:
    return any(path.is_relative_to(root) for root in roots)
