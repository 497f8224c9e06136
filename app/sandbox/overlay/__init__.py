"""Overlay mounts without privileges, in a mount namespace that a helper process holds.

The helper runs `server`, `renames` and `syscalls`. They import only parts of the standard library
that load quickly, since every job starts one.
"""
