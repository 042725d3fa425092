"""Destroying tasks, which is the one exception to append-only.

A tombstone is a record that names erased tasks. The transaction that adds it also deletes their
rows (`tombstones`, `rows`). The purge then removes their text from the rest of the project's
folder (`purge`), and can be repeated until it has ended.
"""
