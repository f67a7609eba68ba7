"""Programs on many ranks, under `mpirun`. Making a `Group` loads MPI; importing this does not."""

from tilestitch._ranks.group import Group

__all__ = ["Group"]
