"""The one way in: a format lists a capture's entries, and `assembly` makes each into a `Frame`."""
