"""[docs] "Configuring custom Slurm settings in AWS PCS": what each resource takes."""

import re

from hpcplane.sandbox.cloud.aws.pcs.common import CLUSTER, GROUP, QUEUE, check
from hpcplane.sandbox.cloud.calls import Json

_ALLOWED = {
    CLUSTER: r"AccountingStorage(Enforce|TRES)|AccountingStoreFlags|AuthAltParameters"
    r"|CliFilter(Parameters|Plugins)|CommunicationParameters|CompleteWait|DefCpuPerGPU"
    r"|DefMemPerCPU|EnforcePartLimits|FairShareDampeningFactor|FirstJobId|JobRequeue"
    r"|HealthCheck(Interval|NodeState|Program)|LaunchParameters|Licenses|MaxArraySize|MetricsType"
    r"|MinJobAge|OverTimeLimit|Preempt(ExemptTime|Mode|Parameters|Type)|(Task)?(Prolog|Epilog)"
    r"|Priority(CalcPeriod|DecayHalfLife|FavorSmall|Flags|MaxAge|UsageResetPeriod)|PrologFlags"
    r"|PriorityWeight(Age|Assoc|Fairshare|JobSize|Partition|QOS|TRES)|RequeueExit(Hold)?"
    r"|(Scheduler|SelectType)Parameters|SrunPortRange|TaskPluginParam|TrackWCKey"
    r"|UnkillableStep(Program|Timeout)",
    GROUP: r"CpuSpecList|Features|Gres|MemSpecLimit|Parameters|RealMemory|Sockets|Weight",
    QUEUE: r"(Allow|Deny)(Accounts|Qos)|Default(Time)?|Exclusive(User)?|GraceTime|MaxTime"
    r"|OverSubscribe|OverTimeLimit|PowerDownOnIdle|PreemptMode|Priority(JobFactor|Tier)|QOS"
    r"|TRESBillingWeights",
}


def checked(kind: str, configuration: Json) -> dict[str, str]:
    """The custom settings of a `slurmConfiguration`, by name."""
    pairs = configuration.get("slurmCustomSettings", [])
    found = {each["parameterName"]: each["parameterValue"] for each in pairs}
    check(len(found) == len(pairs), "A custom Slurm setting is given twice.")
    for name, value in found.items():
        check(re.fullmatch(_ALLOWED[kind], name), f"The Slurm setting {name} is not supported.")
        check(value.strip(), f"The Slurm setting {name} has no value.")
    return found
