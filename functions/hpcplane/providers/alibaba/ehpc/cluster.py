"""The cluster: its manager node, its settings and its mounts."""

import shlex
from contextlib import suppress
from dataclasses import replace

from hpcplane.engine.faults import DeniedError
from hpcplane.engine.kind import Created, Observed, Owner, Phase, Target
from hpcplane.model.backends.alibaba.ehpc import SYSTEM_PATHS
from hpcplane.model.base import Json
from hpcplane.model.errors import Reason
from hpcplane.model.status import Effect
from hpcplane.providers.alibaba.cloud import Alibaba, dig, tags_of
from hpcplane.providers.alibaba.ehpc import api, mounts
from hpcplane.providers.alibaba.ehpc.job_holder import EhpcJobHolder
from hpcplane.providers.alibaba.kind import retag
from hpcplane.providers.aws import tags

# The properties that UpdateCluster takes as they are, and its names for them.
_SETTINGS = {
    "deletion_protection": "DeletionProtection",
    "scale_out": "EnableScaleOut",
    "scale_in": "EnableScaleIn",
    "grow_minutes": "GrowInterval",
    "idle_minutes": "IdleInterval",
    "max_nodes": "MaxCount",
    "max_vcpus": "MaxCoreCount",
    "client_version": "ClientVersion",
}


def marker_prefix(owner: Owner) -> str:
    """There is no client token, and tags cannot be read back. The description says whose it is."""
    return f"hpcplane-{owner.uid}-"


def _marker(target: Target) -> str:
    return marker_prefix(target.owner) + target.token


def _name(target: Target) -> str:
    return f"{target.owner.cluster}-{target.token[:8]}"


def read_settings(found: Json) -> Json:
    """GetCluster spells some of them otherwise, and gives them as text."""
    script = found.get("ClusterCustomConfiguration") or {}
    arguments = script.get("Args") or ""
    with suppress(ValueError):
        arguments = shlex.join(shlex.split(arguments))
    return {
        **{name: found.get(field) for name, field in _SETTINGS.items()},
        "deletion_protection": str(found.get("DeleteProtection")).lower() == "true",
        "max_nodes": int(found.get("MaxCount") or 0),
        "max_vcpus": int(found.get("MaxCoreCount") or 0),
        "script": {"url": script["Script"], "arguments": arguments}
        if script.get("Script")
        else None,
    }


def _script_fields(script: Json | None) -> Json | None:
    return script and {"Script": script["url"], "Args": script["arguments"]}


class Cluster(EhpcJobHolder):
    name = "alibaba_ehpc_cluster"
    limits = frozenset({"max_nodes", "max_vcpus"})
    replace_on = frozenset({"vpc", "vswitch", "security_group", "category", "mode", "manager"})
    write_only = frozenset({"manager", "credentials"})
    repeatable_create = False
    delete_effects = (Effect.ENDS_SESSIONS, Effect.SCHEDULER_UNAVAILABLE, Effect.IRREVERSIBLE)
    typical_seconds = 420
    timeout_seconds = 3600

    def observe(self, cloud: Alibaba, target: Target) -> Observed | None:
        if (found := api.get_cluster(cloud, target.id)) is None:
            return None
        id_, status = found["ClusterId"], found["ClusterStatus"]
        if status == "releasing":
            return Observed(id_, Phase.DELETING)
        # A cluster that has run holds accounts and jobs, so an error never gets it replaced.
        if status == "exception" and not target.attributes.get("has_run"):
            message = "E-HPC could not set it up; its operation log in the console says why"
            return Observed(id_, Phase.FAILED, message=message, raw=found)
        if status not in ("running", *api.HALTED):
            return Observed(id_, Phase.PENDING, message=status, raw=found)
        properties = {
            "status": status,
            "vpc": found.get("ClusterVpcId"),
            "vswitch": found.get("ClusterVSwitchId"),
            "security_group": found.get("SecurityGroupId"),
            "category": found.get("ClusterCategory"),
            "mode": found.get("ClusterMode"),
            **read_settings(found),
        }
        if "mounts" in target.properties:
            properties["mounts"] = mounts.observe(cloud, target, id_)
        attributes = {"name": found["ClusterName"], "has_run": True}
        observed = Observed(id_, Phase.READY, properties, attributes, raw=found)
        if manager := api.manager_of(cloud, found):
            return tags.with_tags(observed, target, tags_of(manager))
        why = "ECS does not list the manager node, which holds the cluster's tags."
        return replace(observed, unreadable={"tags": why})

    def find(self, cloud: Alibaba, target: Target) -> list[str]:
        return sorted(
            found["ClusterId"]
            for found in api.list_clusters(cloud, ClusterNames=[_name(target)])
            if found.get("ClusterDescription") == _marker(target)
            and found["ClusterStatus"] != "releasing"
        )

    def create(self, cloud: Alibaba, target: Target) -> Created:
        """Protection comes with the first update, so that a failed cluster can be deleted."""
        wanted = target.properties
        made = api.call(
            cloud,
            "CreateCluster",
            ClusterName=_name(target),
            ClusterDescription=_marker(target),
            ClusterCategory=wanted["category"],
            ClusterMode=wanted["mode"],
            ClusterVpcId=wanted["vpc"],
            ClusterVSwitchId=wanted["vswitch"],
            SecurityGroupId=wanted["security_group"],
            ClusterCredentials=_credentials(cloud, wanted["credentials"]),
            Manager=wanted["manager"],
            SharedStorages=mounts.for_create(wanted["mounts"]),
            ClusterCustomConfiguration=_script_fields(wanted["script"]),
            ClientVersion=wanted.get("client_version"),
            MaxCount=wanted["max_nodes"],
            MaxCoreCount=wanted["max_vcpus"],
            # The service refuses its own SDK's spelling.
            Tags=[{"key": k, "value": v} for k, v in tags.creation_tags(target).items()],
        )
        return Created(made["ClusterId"])

    def update(
        self, cloud: Alibaba, target: Target, observed: Observed, changed: frozenset[str]
    ) -> None:
        if "status" in changed:
            raise DeniedError(
                f"{observed.id} is in the state {observed.properties['status']}. Start or fix its "
                "manager node in the console; or delete the cluster there, and repair.",
                reason=Reason.RESOURCE_FAILED,
            )
        if "tags" in changed:
            if why := observed.unreadable.get("tags"):
                raise DeniedError(why, reason=Reason.NOT_FOUND)
            manager = replace(observed, id=dig(observed.raw, "Manager.ManagerNode.InstanceId"))
            retag(cloud, "ecs", "instance", target, manager)
        if changed & {*_SETTINGS, "script"}:
            _put_settings(cloud, observed.raw, target.properties)
        if "mounts" in changed:
            actual, wanted = observed.properties["mounts"], target.properties["mounts"]
            mounts.update(cloud, observed.id, actual, wanted)

    def delete(self, cloud: Alibaba, target: Target, observed: Observed) -> bool:
        """The control plane has honoured the spec's own protection before it gets here."""
        if read_settings(observed.raw)["deletion_protection"]:
            _put_settings(cloud, observed.raw, {"deletion_protection": False})
            return False
        manager = api.manager_of(cloud, observed.raw)
        if manager and manager["InstanceChargeType"] == "PrePaid":
            # E-HPC would leave it behind, where it costs money and holds on to the network.
            cloud.call(
                "ecs",
                "ModifyInstanceChargeType",
                InstanceIds=f'["{manager["InstanceId"]}"]',
                InstanceChargeType="PostPaid",
                AutoPay=True,
            )
            return False
        ignore = list(api.NO_CLUSTER)
        if observed.phase is Phase.PENDING:
            # A cluster that is being created refuses for minutes. Let the engine wait and retry.
            ignore.append(api.WRONG_STATUS)
        return bool(api.call(cloud, "DeleteCluster", ClusterId=observed.id, ignore=ignore))

    def displaces_jobs(self, before: Json, after: Json) -> bool:
        leaving = mounts.to_detach(before.get("mounts", {}), after.get("mounts", {}))
        return bool(set(leaving) - set(SYSTEM_PATHS))


def _credentials(cloud: Alibaba, named: Json) -> Json:
    if "password_secret" in named:
        return {"Password": cloud.secret(named["password_secret"])}
    if "key_pair" in named:
        return {"KeyPairName": named["key_pair"]}
    raise DeniedError(
        "The imported cluster is gone, and E-HPC never showed its credentials. "
        "Add alibaba.ehpc.key_pair or password_secret to the spec."
    )


def _put_settings(cloud: Alibaba, found: Json, changes: Json) -> None:
    """UpdateCluster resets whatever it is not sent, so the rest goes back as it is."""
    settings = read_settings(found) | changes
    listed = next(api.list_clusters(cloud, ClusterIds=[found["ClusterId"]]), {})
    topology = dig(found, "SchedulerSpec.EnableTopologyAwareness")
    api.call(
        cloud,
        "UpdateCluster",
        ClusterId=found["ClusterId"],
        ClusterName=found["ClusterName"],
        ClusterDescription=listed.get("ClusterDescription") or None,
        ClusterCustomConfiguration=_script_fields(settings["script"]),
        MonitorSpec=found.get("MonitorSpec") or None,
        SchedulerSpec=None if topology is None else {"EnableTopologyAwareness": topology},
        **{field: settings[name] for name, field in _SETTINGS.items()},
    )
