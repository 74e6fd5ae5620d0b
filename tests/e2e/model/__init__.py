"""Seeded random system calls, whose printed results are the same on every Linux."""
