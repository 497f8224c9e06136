"""Lets a sandbox rename a directory of a lower layer.

An unprivileged overlay cannot use `redirect_dir`, so the kernel refuses that with EXDEV, which
`git mv` and `os.rename` do not handle. A seccomp filter reports each rename to a thread here, which
first moves such a directory to the upper layer.

This is no security boundary, so it does not matter that a caller can change its arguments
meanwhile. The thread has the sandbox's root directory and no capabilities.
"""

import errno
import fcntl
import os
import select
import stat
import struct
from contextlib import ExitStack, suppress

from app.sandbox.overlay import syscalls

MAX_PATH_BYTES = 4096

_RECEIVE_NOTIFICATION = 0xC0502100
_SEND_RESPONSE = 0xC0182101
_CONTINUE_FLAG = 1
# ID, thread ID, flags, call number, architecture, instruction pointer, and six arguments.
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")  # ID, return value, error, flags.

type _Location = tuple[int, bytes]  # An open directory, and a name in it.


def enter_sandbox_root(init_pid: int) -> None:
    """Confine the calling thread to the files that the sandbox with `init_pid` can reach."""
    os.unshare(os.CLONE_FS)
    os.chdir(f"/proc/{init_pid}/root")
    os.chroot(".")
    syscalls.drop_thread_capabilities()


def serve_renames(listener: int, proc_directory: int) -> None:
    """Answer the notifications on `listener`, until the sandbox has no process left."""
    poller = select.poll()
    poller.register(listener, select.POLLIN)
    while poller.poll()[0][1] & select.POLLIN:
        notification = bytearray(_NOTIFICATION.size)
        with suppress(OSError):  # The caller was killed.
            fcntl.ioctl(listener, _RECEIVE_NOTIFICATION, notification)
            request_id, thread_id, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
            is_done = False
            # After any error, the kernel runs the caller's own call, and reports the true error.
            with suppress(OSError, OverflowError, RecursionError):
                is_done = _handle_rename(proc_directory, thread_id, number, arguments)
            flags = 0 if is_done else _CONTINUE_FLAG
            fcntl.ioctl(listener, _SEND_RESPONSE, _RESPONSE.pack(request_id, 0, 0, flags))


def _handle_rename(proc_directory: int, thread_id: int, number: int, arguments: list[int]) -> bool:
    """Return whether the rename was done here, which is so only if it moves a directory."""
    call_name = syscalls.get_rename_call_name(number)
    if call_name == "rename":
        arguments = [syscalls.AT_FDCWD, arguments[0], syscalls.AT_FDCWD, arguments[1]]
    flags = arguments[4] & 0xFFFFFFFF if call_name == "renameat2" else 0
    with ExitStack() as stack:
        thread = _open(stack, b"%d" % thread_id, os.O_PATH, proc_directory)
        memory = _open(stack, b"mem", os.O_RDONLY, thread)
        source = _resolve_argument(stack, thread, memory, arguments[0], arguments[1])
        target = _resolve_argument(stack, thread, memory, arguments[2], arguments[3])
        moved = [source, target] if flags & syscalls.RENAME_EXCHANGE else [source]
        directories = [location for location in moved if _is_directory(location)]
        if not directories or os.fstat(source[0]).st_dev != os.fstat(target[0]).st_dev:
            return False
        try:
            syscalls.rename(*source, *target, flags)
        except OSError as error:
            if error.errno == errno.EXDEV:
                for directory in directories:
                    _move_to_upper_layer(*directory)
            return False
    return True


def _resolve_argument(
    stack: ExitStack, thread: int, memory: int, register: int, address: int
) -> _Location:
    """Resolve the path at `address`, relative to the caller's descriptor in `register`."""
    path = os.pread(memory, MAX_PATH_BYTES, address).partition(b"\0")[0]
    descriptor = register & 0xFFFFFFFF
    is_relative_to_cwd = descriptor == syscalls.AT_FDCWD & 0xFFFFFFFF
    start_name = b"cwd" if is_relative_to_cwd or path.startswith(b"/") else b"fd/%d" % descriptor
    start = _open(stack, start_name, os.O_PATH, thread)
    parent, slash, name = path.rstrip(b"/").rpartition(b"/")
    return _open(stack, parent + slash + b".", os.O_PATH, start), name


def _is_directory(location: _Location) -> bool:
    parent, name = location
    return stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode)


def _move_to_upper_layer(parent: int, name: bytes) -> None:
    """Replace the directory `name` with a new one that has its entries, mode and times."""
    temporary_name = b".rename-" + os.urandom(8).hex().encode()
    with ExitStack() as stack:
        old_path = _open(stack, name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, parent)
        status = os.fstat(old_path)
        os.mkdir(temporary_name, stat.S_IRWXU, dir_fd=parent)
        new = _open(stack, temporary_name, os.O_DIRECTORY | os.O_NOFOLLOW, parent)
        try:
            os.chmod(name, stat.S_IRWXU, dir_fd=parent)
            _move_entries(_open(stack, b".", os.O_DIRECTORY, old_path), new)
            os.rename(temporary_name, name, src_dir_fd=parent, dst_dir_fd=parent)
        except OSError, RecursionError:
            _move_entries(new, old_path)
            os.rmdir(temporary_name, dir_fd=parent)
            raise
        finally:
            os.chmod(name, stat.S_IMODE(status.st_mode), dir_fd=parent)
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))


def _move_entries(source: int, target: int) -> None:
    for name in map(os.fsencode, os.listdir(source)):
        status = os.stat(name, dir_fd=source, follow_symlinks=False)
        # Only a writable directory can get a new parent.
        is_read_only = stat.S_ISDIR(status.st_mode) and not status.st_mode & stat.S_IWUSR
        if is_read_only:
            os.chmod(name, stat.S_IRWXU, dir_fd=source)
        try:
            os.rename(name, name, src_dir_fd=source, dst_dir_fd=target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            _move_to_upper_layer(source, name)
            os.rename(name, name, src_dir_fd=source, dst_dir_fd=target)
        if is_read_only:
            os.chmod(name, stat.S_IMODE(status.st_mode), dir_fd=target)


def _open(stack: ExitStack, path: bytes, flags: int, parent: int) -> int:
    descriptor = os.open(path, flags, dir_fd=parent)
    stack.callback(os.close, descriptor)
    return descriptor
