"""A Cloud Storage bucket that nodes mount."""

from urllib.parse import quote

from hpcplane.engine.kind import Observed, Target
from hpcplane.model.base import Json
from hpcplane.providers.google import labels
from hpcplane.providers.google.cloud import NOT_FOUND, STORAGE, Google
from hpcplane.providers.google.kind import GoogleKind, Started

# Each is a call of its own, and a step must end in time.
_OBJECTS_PER_DELETE = 100


class Bucket(GoogleKind):
    name = "google.bucket"
    service = STORAGE
    replace_on = frozenset({"location", "hierarchical_namespace"})
    holds_data = True

    def id_for(self, google: Google, target: Target) -> str:
        # The name is public and shared with the whole world, so it tells nothing of the cluster.
        return f"hpcplane-{target.token}"

    def read(self, google: Google, id_: str) -> Json | None:
        return google.get(STORAGE, f"b/{id_}")

    def describe(self, target: Target, id_: str, found: Json) -> Observed:
        prevention = found.get("iamConfiguration", {}).get("publicAccessPrevention")
        properties = {
            "location": found["location"].lower(),
            "storage_class": found["storageClass"].lower(),
            "hierarchical_namespace": found.get("hierarchicalNamespace", {}).get("enabled", False),
            "private": prevention == "enforced",
            "labels": labels.managed(target, found.get("labels", {})),
        }
        return Observed(id_, properties=properties)

    def insert(self, google: Google, target: Target, id_: str) -> Started:
        wanted = target.properties
        body = {"name": id_, "location": wanted["location"], **_settings(wanted)}
        if wanted["hierarchical_namespace"]:
            body["hierarchicalNamespace"] = {"enabled": True}
        google.rest(STORAGE, "POST", "b", body, project=google.project)
        return None

    def patch(
        self, google: Google, target: Target, observed: Observed, changed: frozenset[str]
    ) -> Started:
        body = _settings(target.properties)
        # Here labels are merged, and null removes one.
        body["labels"] = dict.fromkeys(observed.properties["labels"]) | body["labels"]
        google.rest(STORAGE, "PATCH", f"b/{observed.id}", body)
        return None

    def delete(self, cloud: Google, target: Target, observed: Observed) -> bool:
        """Only an empty bucket can be deleted, and old versions and folders count."""
        bucket = f"b/{observed.id}"
        page = cloud.rest(
            STORAGE, "GET", f"{bucket}/o", versions="true", maxResults=_OBJECTS_PER_DELETE
        )
        for item in page.get("items", []):
            path = f"{bucket}/o/{quote(item['name'], safe='')}"
            cloud.rest(STORAGE, "DELETE", path, ignore=[NOT_FOUND], generation=item["generation"])
        if page.get("nextPageToken"):
            return False
        if observed.properties["hierarchical_namespace"]:
            folders = [folder["name"] for folder in cloud.listed(STORAGE, f"{bucket}/folders")]
            for name in sorted(folders, reverse=True)[:_OBJECTS_PER_DELETE]:
                path = f"{bucket}/folders/{quote(name, safe='')}"
                cloud.rest(STORAGE, "DELETE", path, ignore=[NOT_FOUND])
            if len(folders) > _OBJECTS_PER_DELETE:
                return False
        return super().delete(cloud, target, observed)

    def remove(self, google: Google, target: Target, observed: Observed) -> Started:
        google.rest(STORAGE, "DELETE", f"b/{observed.id}", ignore=[NOT_FOUND])
        return None


def _settings(properties: Json) -> Json:
    return {
        "storageClass": properties["storage_class"].upper(),
        "labels": properties["labels"],
        "iamConfiguration": {
            "uniformBucketLevelAccess": {"enabled": True},
            "publicAccessPrevention": "enforced",
        },
    }
