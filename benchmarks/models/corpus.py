"""English that every installation has: the topics of Python's own help."""

from pydoc_data.topics import topics


def words():
    return " ".join(topics[name] for name in sorted(topics)).split()
