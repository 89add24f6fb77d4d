"""The table in memory, for speed. tests/store/test_tables.py holds it to DynamoDB's behaviour."""

import threading
from collections import defaultdict

from hpcplane.store.table import ANY_REVISION, MOST_WRITES, ConflictError


class MemoryTable:
    def __init__(self):
        self.partitions = defaultdict(dict)
        self._lock = threading.Lock()

    def get(self, key):
        return self.partitions[key[0]].get(key[1])

    def query(self, partition, prefix, *, newest_first=False):
        with self._lock:
            rows = [
                row for key, row in self.partitions[partition].items() if key.startswith(prefix)
            ]
        return iter(sorted(rows, key=lambda row: row.key, reverse=newest_first))

    def listed(self, listing, after="", until=""):
        rows = [row for row in self.rows() if row.listing and row.listing[0] == listing]
        chosen = (row for row in rows if after < row.listing[1] <= (until or "~"))
        return iter(sorted(chosen, key=lambda row: row.listing))

    def commit(self, writes):
        assert len({write.key for write in writes}) == len(writes) <= MOST_WRITES
        with self._lock:
            for write in writes:
                stored = self.get(write.key)
                if write.expected not in (ANY_REVISION, stored and stored.revision):
                    raise ConflictError
            for write in writes:
                if write.row:
                    self.partitions[write.key[0]][write.key[1]] = write.row
                elif write.delete:
                    self.partitions[write.key[0]].pop(write.key[1], None)

    def rows(self):
        with self._lock:
            return [row for rows in list(self.partitions.values()) for row in rows.values()]
