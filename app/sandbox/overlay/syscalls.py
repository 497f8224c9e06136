"""The Linux system calls that `os` lacks, and the seccomp filter that reports renames."""

import ctypes
import os
import struct

MS_NOSUID = 0x2
MS_NODEV = 0x4
MS_REC = 0x4000
MS_SHARED = 0x100000
MNT_DETACH = 0x2
AT_FDCWD = -100
RENAME_EXCHANGE = 0x2

_CAPABILITY_VERSION = 0x20080522
_BPF_LOAD_WORD = 0x20
_BPF_JUMP_IF_EQUAL = 0x15
_BPF_RETURN = 0x06
_SECCOMP_ALLOW = 0x7FFF0000
_SECCOMP_NOTIFY = 0x7FC00000
_SYSCALL_NUMBER_OFFSET = 0
_ARCHITECTURE_OFFSET = 4

_AUDIT_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_SECCOMP_NUMBERS = {"x86_64": 317, "aarch64": 277}
_RENAME_CALLS = {
    "x86_64": {82: "rename", 264: "renameat", 316: "renameat2"},
    "aarch64": {38: "renameat", 276: "renameat2"},
}
_MACHINE = os.uname().machine
IS_SUPPORTED_MACHINE = _MACHINE in _RENAME_CALLS

_libc = ctypes.CDLL(None, use_errno=True)


def mount(source: bytes, target: bytes, flags: int, options: bytes = b"") -> None:
    _raise_on_error(_libc.mount(source, target, source, ctypes.c_ulong(flags), options))


def unmount(target: bytes) -> None:
    _raise_on_error(_libc.umount2(target, MNT_DETACH))


def rename(
    source_parent: int, source: bytes, target_parent: int, target: bytes, flags: int
) -> None:
    number = next(key for key, name in _RENAME_CALLS[_MACHINE].items() if name == "renameat2")
    arguments = (source_parent, source, target_parent, target, flags)
    _raise_on_error(_libc.syscall(ctypes.c_long(number), *arguments))


def drop_thread_capabilities() -> None:
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    _raise_on_error(_libc.capset(header, (ctypes.c_uint32 * 6)()))


def get_rename_call_name(number: int) -> str:
    return _RENAME_CALLS[_MACHINE][number]


def get_seccomp_number() -> int:
    return _SECCOMP_NUMBERS[_MACHINE]


def build_rename_filter() -> bytes:
    """Return a BPF program that reports each rename to a listener, and allows all other calls."""
    numbers = list(_RENAME_CALLS[_MACHINE])
    # Each instruction is: opcode, offset if true, offset if false, operand.
    instructions = [
        (_BPF_LOAD_WORD, 0, 0, _ARCHITECTURE_OFFSET),
        (_BPF_JUMP_IF_EQUAL, 0, len(numbers) + 1, _AUDIT_ARCHITECTURES[_MACHINE]),
        (_BPF_LOAD_WORD, 0, 0, _SYSCALL_NUMBER_OFFSET),
        *(
            (_BPF_JUMP_IF_EQUAL, len(numbers) - index, 0, number)
            for index, number in enumerate(numbers)
        ),
        (_BPF_RETURN, 0, 0, _SECCOMP_ALLOW),
        (_BPF_RETURN, 0, 0, _SECCOMP_NOTIFY),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in instructions)


def _raise_on_error(result: int) -> None:
    if result != 0:
        error_number = ctypes.get_errno()
        raise OSError(error_number, os.strerror(error_number))
