"""Diagnoses why the host blocks the sandbox, since the kernel reports only "not permitted"."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

NAMESPACE_ERROR_PATTERN = re.compile(r"new namespace", re.IGNORECASE)
DENIED_SYSCALL_PATTERN = re.compile(
    r"(slave|pivot_root|hostname|unshare|mount(?! proc))[^\n]*(not permitted|not implemented)"
)
APPARMOR_DENIAL_PATTERN = re.compile(
    r"(uid map|RTM_NEW\w+|slave|namespace)\b.*(denied|not permitted)"
)
# Neither may be 0. The second is specific to Debian.
USER_NAMESPACE_SYSCTLS = ("user.max_user_namespaces", "kernel.unprivileged_userns_clone")
APPARMOR_RESTRICTION_SYSCTL = "kernel.apparmor_restrict_unprivileged_userns"  # On Ubuntu.
CONTAINER_ENGINE_PROFILES = ("docker-default", "containers-default", "cri-containerd")
# The kernel keeps these directories empty, so a mount on one masks nothing.
EMPTY_PROC_MOUNT_POINTS = ("/proc/sys/fs/binfmt_misc", "/proc/fs/nfsd", "/proc/openprom")

DOCS_HINT = "See docs/deploy.md."
DEFAULT_REMEDY = f"It needs Linux with unprivileged user namespaces. {DOCS_HINT}"


@dataclass(frozen=True)
class HostRestrictions:
    is_container: bool = False
    has_seccomp_filter: bool = False
    apparmor_profile: str = ""
    has_masked_proc: bool = False
    disabled_sysctls: tuple[str, ...] = ()
    restricts_unconfined: bool = False

    @classmethod
    def detect(cls) -> Self:
        mount_points = (line.split()[1] for line in _read_text("/proc/self/mounts").splitlines())
        return cls(
            # Docker creates the file, and Podman sets the variable.
            is_container=Path("/.dockerenv").exists() or "container" in os.environ,
            has_seccomp_filter="Seccomp:\t2" in _read_text("/proc/self/status"),
            apparmor_profile=_read_text("/proc/self/attr/apparmor/current"),
            has_masked_proc=any(
                path.startswith("/proc/") and path not in EMPTY_PROC_MOUNT_POINTS
                for path in mount_points
            ),
            disabled_sysctls=tuple(
                name for name in USER_NAMESPACE_SYSCTLS if _read_sysctl(name) == "0"
            ),
            restricts_unconfined=_read_sysctl(APPARMOR_RESTRICTION_SYSCTL) == "1",
        )

    def format_remedy(self, error_message: str) -> str:
        """Return a fix for every restriction. Bubblewrap's `error_message` names only the first."""
        remedies = [
            f"User namespaces are off: raise the sysctl `{name}` above 0."
            for name in self.disabled_sysctls
        ]
        is_namespace_denied = (
            NAMESPACE_ERROR_PATTERN.search(error_message) and not self.disabled_sysctls
        )
        if self.has_seccomp_filter and (
            is_namespace_denied or DENIED_SYSCALL_PATTERN.search(error_message)
        ):
            hint = self._select_hint(
                container_hint="add `--security-opt seccomp=deploy/seccomp.json`.",
                host_hint="under systemd, drop RestrictNamespaces, and take SystemCallFilter from "
                "deploy/janitor.service.",
            )
            remedies.append(f"A seccomp filter refuses its system calls: {hint}")
        if self._is_blocked_by_apparmor(error_message):
            hint = self._select_hint(
                container_hint="add `--security-opt apparmor=janitor`.",
                host_hint="run under it, as with `aa-exec -p janitor`.",
            )
            remedies.append(f"AppArmor refuses it: load deploy/janitor.apparmor, and {hint}")
        if self.has_masked_proc:
            hint = self._select_hint(
                container_hint="add `--security-opt systempaths=unconfined`, or for Podman "
                "`--security-opt 'unmask=/proc/*'`.",
                host_hint="under systemd, drop ProtectKernelTunables, ProtectKernelLogs and "
                "ProtectHostname.",
            )
            remedies.append(f"Parts of /proc are masked: {hint}")
        return " ".join([*remedies, DOCS_HINT]) if remedies else DEFAULT_REMEDY

    def _is_blocked_by_apparmor(self, error_message: str) -> bool:
        if self.apparmor_profile.startswith(CONTAINER_ENGINE_PROFILES):
            return True
        is_denied = bool(APPARMOR_DENIAL_PATTERN.search(error_message))
        return is_denied and self.restricts_unconfined and self.apparmor_profile == "unconfined"

    def _select_hint(self, *, container_hint: str, host_hint: str) -> str:
        return container_hint if self.is_container else host_hint


def _read_sysctl(name: str) -> str:
    return _read_text(f"/proc/sys/{name.replace('.', '/')}")


def _read_text(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="replace").strip()
    return ""
