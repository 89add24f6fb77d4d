"""What PCS lets a cluster's Slurm be: its versions, sizes and settings, from the PCS user guide."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from hpcplane.model.base import timestamp
from hpcplane.model.errors import Error, invalid
from hpcplane.model.spec import Scheduler

# Each one's end of life, from which PCS makes no cluster with it. One that has it goes on running.
# The newest has none here: it is the best to try, and AWS has moved such dates before.
VERSIONS = {"24.11": "2026-05-31", "25.05": "2026-11-30", "25.11": "2027-05-31", "26.05": None}
# Each size's MaxJobCount, which is also the default and the limit of its MaxArraySize.
JOBS = {"SMALL": 256, "MEDIUM": 8192, "LARGE": 16384}

_NAMES = (
    *("AccountingStorageEnforce", "AccountingStorageTRES", "AccountingStoreFlags"),
    *("AuthAltParameters", "CliFilterParameters", "CliFilterPlugins", "CommunicationParameters"),
    *("DefMemPerCPU", "EnforcePartLimits", "Epilog", "FairShareDampeningFactor", "FirstJobId"),
    *("HealthCheckInterval", "HealthCheckNodeState", "HealthCheckProgram", "JobRequeue"),
    *("KillWait", "LaunchParameters", "Licenses", "MaxArraySize", "MetricsType", "MinJobAge"),
    *("OverTimeLimit", "PreemptExemptTime", "PreemptMode", "PreemptParameters", "PreemptType"),
    *("PriorityCalcPeriod", "PriorityDecayHalfLife", "PriorityFavorSmall", "PriorityFlags"),
    *("PriorityMaxAge", "PriorityUsageResetPeriod", "PriorityWeightAge", "PriorityWeightAssoc"),
    *("PriorityWeightFairshare", "PriorityWeightJobSize", "PriorityWeightPartition"),
    *("PriorityWeightQOS", "PriorityWeightTRES", "PrivateData", "Prolog", "PrologFlags"),
    *("RequeueExit", "RequeueExitHold", "SchedulerParameters", "SelectTypeParameters"),
    *("SlurmctldParameters", "SrunPortRange", "TaskEpilog", "TaskPluginParam", "TaskProlog"),
    *("TrackWCKey", "UnkillableStepProgram", "UnkillableStepTimeout"),
)
_LEAST_JOB_AGE = 5


def offered_versions(now: float) -> list[str]:
    return [version for version, end in VERSIONS.items() if not end or timestamp(now) < end]


def upgrade_obstacles(before: Scheduler, after: Scheduler, was: str, new: str) -> list[str]:
    """Settings that could stop the nodes that still run `was`.
    [PCS guide: working-with_clusters_version_update, and its procedure]"""
    on_old, on_new = (dict(_wrong_values(after.settings, each, None)) for each in (was, new))
    filters = {"CliFilterPlugins"} & {*before.settings, *after.settings}
    return sorted(filters | on_old.keys() - on_new.keys())


def needs_accounting(scheduler: Scheduler) -> list[str]:
    return [name for name in scheduler.settings if name.startswith("Accounting")]


def number(settings: Mapping[str, str], name: str) -> int | None:
    text = settings.get(name, "").strip()
    return int(text) if text.isascii() and text.isdecimal() else None


def check(scheduler: Scheduler, version: str | None, size: str | None) -> Iterator[Error]:
    """The version and the size are None where they are not known yet."""
    wrong = dict(_wrong_values(scheduler.settings, version, size))
    for name, value in scheduler.settings.items():
        at = f"spec.scheduler.settings.{name}"
        if name not in _NAMES:
            spelled = {each.lower(): each for each in _NAMES}
            near = get_close_matches(name.lower(), spelled, 1, 0.85)
            remedy = f"Did you mean {spelled[near[0]]}?" if near else "Remove it."
            yield invalid(at, f"PCS does not let a cluster set {name}. {remedy}")
        elif not value.strip():
            yield invalid(at, "A setting needs a value. Give one, or remove it.")
        elif scheduler.accounting is False and name in needs_accounting(scheduler):
            yield invalid(at, "This needs accounting. Remove it, or `accounting: false`.")
        elif name in wrong:
            yield invalid(at, wrong[name])


def _wrong_values(
    settings: Mapping[str, str], version: str | None, size: str | None
) -> Iterator[tuple[str, str]]:
    """Also names settings that are not given."""

    def words(name: str) -> set[str]:
        return {word.strip().lower() for word in settings.get(name, "").split(",")}

    def needs(later: str, word: str) -> str:
        return f"{word} needs Slurm {later}. Remove it, or raise scheduler.version."

    most, array = JOBS[size or "LARGE"], number(settings, "MaxArraySize")
    if array is None or array > most:
        limit = f"A {size.lower()} PCS cluster" if size else "PCS"
        yield "MaxArraySize", f"{limit} takes a whole number up to {most}. Give one."
    if (number(settings, "MinJobAge") or 0) < _LEAST_JOB_AGE:
        yield "MinJobAge", f"PCS takes a whole number of seconds from {_LEAST_JOB_AGE}. Give one."
    if words("SlurmctldParameters") != {"enable_stepmgr"}:
        yield "SlurmctldParameters", "PCS takes only enable_stepmgr here. Remove the rest."
    elif "contain" not in words("PrologFlags"):
        yield "PrologFlags", "With enable_stepmgr, this must include Contain. Add it."
    if "reboot_only" in (states := words("HealthCheckNodeState")):
        if len(states) > 1:
            yield "HealthCheckNodeState", "REBOOT_ONLY takes no other value beside it. Choose."
        elif version and version < "26.05":
            yield "HealthCheckNodeState", needs("26.05", "REBOOT_ONLY")
    by_socket = words("SelectTypeParameters") & {"cr_socket", "cr_socket_memory"}
    if by_socket and version and version < "25.11":
        yield "SelectTypeParameters", needs("25.11", "CR_Socket")
    if "enable_job_state_cache" in words("SchedulerParameters") and (version or "") >= "26.05":
        yield "SchedulerParameters", f"Slurm {version} has no enable_job_state_cache. Remove it."
