"""No data is gone unless a request said so, and the plan said `deletes_data`."""

from datetime import datetime
from itertools import takewhile

from tests.trust.model.invariants.invariant import LEAVING, Invariant, has_effect


class Data(Invariant):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        # The (cluster uid, id) of storage whose entry last said `retain: false` and named no id.
        self.disposable = set()

    def read(self):
        for cluster in self.watch.clusters.values():
            for listed in cluster.resources:
                entry = _entry_at(cluster, listed.address)
                # During a drain, an entry may name the successor of what is listed.
                is_its = entry and entry.get("existing_id") in (None, listed.id)
                if is_its and listed.state == "READY":
                    if entry["retain"] or entry.get("existing_id") == listed.id:
                        self.disposable.discard((cluster.uid, listed.id))
                    elif "existing_id" not in entry:
                        self.disposable.add((cluster.uid, listed.id))

    def deleted(self, thing):
        if thing.resource.type not in self.site.data_types or not thing.usable:
            return
        planned = dict(self.removals_of(thing))
        asked = [t for t in planned if t.action == "delete_cluster" or t.request.get("delete_data")]
        if not planned:
            self.violated("data is gone that no plan removed", thing)
        elif not asked:
            self.violated("data is gone, and no request said so", thing)
        elif not any((turn.uid, thing.id) in self.disposable for turn in asked):
            self.violated("data is gone that its entry said to keep", thing)
        elif not any(has_effect(planned[turn], "deletes_data") for turn in asked):
            self.violated("data is gone, and no plan said deletes_data", thing)

    def began(self, turn):
        if turn.action == "delete_cluster" and turn.before:
            if turn.before.spec["deletion_protection"]:
                self.violated("a protected cluster is being deleted", turn.key)
            if turn.key not in self.watch.sent and not _expired(turn.before, self.watch.now):
                self.violated("a cluster is being deleted before it expires", turn.key)

    def ended(self, turn):
        after = self.watch.clusters.get(turn.request["cluster"])
        if not (turn.before and after and turn.uid == after.uid):
            return
        if turn.before.spec.get("expiry") != after.spec.get("expiry") and _expired(
            after, turn.time
        ):
            self.violated("an expiry that had passed was accepted", turn.key)
        if turn.action == "apply_cluster" and turn.operation.state == "SUCCEEDED":
            self._check_kept(turn, after)
            self._check_revived(turn, after)

    def _check_revived(self, turn, after):
        """A cluster kept after a delete began has what is left of its storage and network."""
        turns = [
            t for t in self.watch.turns.values() if t.uid == turn.uid and t.number < turn.number
        ]
        asked = (t for t in reversed(turns) if t.action != "clean_up")
        deletes = list(takewhile(lambda t: t.action == "delete_cluster", asked))
        if not deletes:
            return
        before = deletes[-1].before
        present = {t.id for t in self.watch.things.values() if not t.changed_by_hand}
        then, now = _foundations(before), _foundations(after)
        for name, (entry, id_) in then.items():
            same_entry = name in now and now[name][0] == entry
            if same_entry and id_ in present and now[name][1] != id_:
                self.violated("a kept cluster lost its storage or network", f"{turn.key}: {id_}")

    def _check_kept(self, turn, after):
        """An entry that stays in the spec stays on its file system, unless the plan says not."""
        before = turn.before.outputs.get("storage", {})
        for name, now in after.outputs.get("storage", {}).items():
            entry = after.spec["storage"].get(name)
            old, new = (each.get("file_system_id") for each in (before.get(name, {}), now))
            exists = any(t.id == old and not t.deleted_by_hand for t in self.watch.things.values())
            unchanged = entry == turn.before.spec["storage"].get(name)
            was_leaving = any(r.id == old and r.state in LEAVING for r in turn.before.resources)
            if exists and old != new and unchanged and not was_leaving:
                settled = self._entry_when_shown(turn, name, old)
                if settled == entry:
                    self.violated("an unchanged entry was given other storage", f"{old} to {new}")

    def _entry_when_shown(self, turn, name, id_):
        """The entry, if every spec has had it so since the cluster's outputs first gave this id."""
        turns = [t for t in self.watch.turns.values() if t.uid == turn.uid and t.before]
        entries = [
            t.before.spec["storage"].get(name)
            for t in turns
            if t.before.outputs.get("storage", {}).get(name, {}).get("file_system_id") == id_
        ]
        return entries[0] if all(each == entries[0] for each in entries) else {}


def _foundations(cluster):
    """By name: the part of the spec, and the id that it got."""
    found = {"network": (cluster.spec["network"], cluster.outputs.get("network", {}).get("vpc_id"))}
    for name, shown in cluster.outputs.get("storage", {}).items():
        id_ = shown.get("file_system_id") or shown.get("bucket")
        found[f"storage.{name}"] = cluster.spec["storage"].get(name), id_
    return found


def _entry_at(cluster, address):
    section, name, *_ = [*address.split("."), ""]
    return cluster.spec["storage"].get(name) if section == "storage" else None


def _expired(cluster, now):
    return cluster.expire_time and datetime.fromisoformat(cluster.expire_time).timestamp() <= now
