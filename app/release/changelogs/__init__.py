"""Changelogs in all their forms: single files, one file per release, and news fragments."""
