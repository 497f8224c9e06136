"""The helper process that holds one workspace's mount namespace.

A request is a packet of NUL-separated fields, and its reply is an errno, or 0. The process exits
when the service closes the socket or dies, and the kernel then removes the mounts.
"""

import _socket
import _thread
import os
import struct
import sys
from contextlib import ExitStack

from app.sandbox.overlay import renames, syscalls

MAX_REQUEST_BYTES = 1 << 16
_DESCRIPTORS = struct.Struct("ii")  # Those of a `supervise` request.

# Without `volatile`, each unmount would flush the whole file system of the upper directory.
_MOUNT_OPTIONS = b"userxattr,volatile,index=off,xino=off"


def main() -> None:
    channel = _socket.socket(fileno=int(sys.argv[1]))
    control_bytes = _socket.CMSG_SPACE(_DESCRIPTORS.size)
    while True:
        request, control, _, _ = channel.recvmsg(MAX_REQUEST_BYTES, control_bytes)
        if not request:
            return
        operation, *fields = request.split(b"\0")
        if operation == b"supervise":
            listener, completion_socket = _DESCRIPTORS.unpack(control[0][2])
            arguments = (channel, listener, completion_socket, int(fields[0]))
            _thread.start_new_thread(_supervise_sandbox, arguments)
            continue
        try:
            _run_operation(operation, fields)
        except OSError as error:
            channel.send(b"%d" % (error.errno or -1))
        else:
            channel.send(b"0")


def _run_operation(operation: bytes, fields: list[bytes]) -> None:
    match operation:
        case b"unshare":
            _create_namespace()
        case b"mount":
            _mount_overlay(fields[0], fields[1:])
        case b"unmount":
            syscalls.unmount(fields[0])
        case b"ping":
            pass


def _create_namespace() -> None:
    id_maps = {
        "setgroups": b"deny",
        "uid_map": b"%d %d 1" % (os.geteuid(), os.geteuid()),
        "gid_map": b"%d %d 1" % (os.getegid(), os.getegid()),
    }
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS)
    for name, content in id_maps.items():
        with open(f"/proc/self/{name}", "wb") as file:  # noqa: PTH123 - pathlib is slow to import
            file.write(content)
    # A later mount then reaches a running sandbox. The kernel propagates none to the host.
    syscalls.mount(b"none", b"/", syscalls.MS_REC | syscalls.MS_SHARED)


def _mount_overlay(target: bytes, directories: list[bytes]) -> None:
    """`directories` are the upper one, the work directory, and the lower ones from the top."""
    with ExitStack() as stack:
        # Descriptors need no escaping, and keep host paths out of the sandbox's mount table.
        paths = []
        for directory in directories:
            descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, descriptor)
            paths.append(b"/proc/self/fd/%d" % descriptor)
        upper, work, *lowers = paths
        layers = b"upperdir=%s,workdir=%s,lowerdir=%s" % (upper, work, b":".join(lowers))
        flags = syscalls.MS_NOSUID | syscalls.MS_NODEV
        syscalls.mount(b"overlay", target, flags, layers + b"," + _MOUNT_OPTIONS)


def _supervise_sandbox(
    channel: _socket.socket, listener: int, completion_socket: int, init_pid: int
) -> None:
    with ExitStack() as stack:
        stack.callback(os.close, completion_socket)
        stack.callback(os.close, listener)
        try:
            proc_directory = os.open("/proc", os.O_PATH)
            stack.callback(os.close, proc_directory)
            renames.enter_sandbox_root(init_pid)
        except OSError as error:
            channel.send(b"%d" % (error.errno or -1))
            return
        channel.send(b"0")
        renames.serve_renames(listener, proc_directory)
