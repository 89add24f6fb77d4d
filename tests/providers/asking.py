"""What the tests of every back end ask of the control plane."""

from pathlib import Path

from hpcplane.client import read_files
from hpcplane.model.search import Search

EVENTS = Path(__file__).parents[2] / "events"


def examples(folder):
    """The requests of a folder of events/, in order."""
    files = sorted(map(str, (EVENTS / folder).iterdir()))
    return [r.model_dump(mode="json", exclude_unset=True) for r in read_files(*files).checked()]


def importer(provider, region):
    def import_ids(plane, *ids, cluster="demo"):
        source = {"provider": provider, "region": region, "ids": ids}
        return plane.submit({"action": "import_cluster", "cluster": cluster, "source": source})

    return import_ids


def search(provider, cloud, /, **asked):
    sought = Search(**asked)
    return list(filter(sought.admits, provider.search(cloud, sought)))
