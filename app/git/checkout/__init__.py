"""Computes the contents of a commit's git checkout: converted files, LFS files and submodules."""
