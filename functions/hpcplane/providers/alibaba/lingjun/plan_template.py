"""A pipeline: an experiment plan template. It has no tags, so its name says whose it is."""

from collections.abc import Iterator

from hpcplane.engine.kind import Created, Kind, Observed, Target
from hpcplane.model.base import Json
from hpcplane.providers.alibaba.cloud import Alibaba
from hpcplane.providers.alibaba.lingjun import api

_ENV_PARAMS = {
    "workers": "WorkerNum",
    "cpus": "CpuPerWorker",
    "gpus": "GpuPerWorker",
    "memory_gib": "MemoryPerWorker",
    "shared_memory_gib": "ShareMemory",
    "cuda_version": "CudaVersion",
    "driver_version": "GpuDriverVersion",
    "nccl_version": "NCCLVersion",
    "pytorch_version": "PyTorchVersion",
}


def templates(cloud: Alibaba) -> Iterator[Json]:
    answer = cloud.call(api.EXPERIMENTS, "ListExperimentPlanTemplates", PrivacyLevel="private")
    return (found for found in answer.get("Data") or () if not found.get("IsDelete"))


def read_stages(template: Json) -> list[Json]:
    steps = sorted(template.get("TemplatePipelineParam") or (), key=lambda s: s["PipelineOrder"])
    return [
        {
            "workload": step["WorkloadName"],
            "workload_id": step["WorkloadId"],
            "scene": step["Scene"],
            "settings": step.get("SettingParams") or {},
            **{
                key: value
                for key, field in _ENV_PARAMS.items()
                if (value := step["EnvParams"].get(field)) not in (None, "")
            },
        }
        for step in steps
    ]


class PlanTemplate(Kind[Alibaba]):
    name = "lingjun_plan_template"
    replace_on = frozenset({"description"})
    repeatable_create = False

    def observe(self, cloud: Alibaba, target: Target) -> Observed | None:
        found = cloud.call(
            api.EXPERIMENTS,
            "GetExperimentPlanTemplate",
            ignore=["NotFound"],
            TemplateId=int(target.id or 0),
        ).get("Data")
        if not found or found.get("IsDelete"):
            return None
        return Observed(
            id=str(found["TemplateId"]),
            properties={
                "description": found.get("TemplateDescription") or "",
                "stages": read_stages(found),
            },
            attributes={"name": found["TemplateName"]},
        )

    def find(self, cloud: Alibaba, target: Target) -> list[str]:
        name = _name(target)
        return [str(t["TemplateId"]) for t in templates(cloud) if t["TemplateName"] == name]

    def create(self, cloud: Alibaba, target: Target) -> Created:
        made = cloud.call(
            api.EXPERIMENTS,
            "CreateExperimentPlanTemplate",
            TemplateName=_name(target),
            TemplateDescription=target.properties["description"] or None,
            PrivacyLevel="private",
            TemplatePipeline=_pipeline(target),
        )
        return Created(str(made["Data"]["TemplateId"]))

    def update(
        self, cloud: Alibaba, target: Target, observed: Observed, changed: frozenset[str]
    ) -> None:
        cloud.call(
            api.EXPERIMENTS,
            "UpdateExperimentPlanTemplate",
            TemplateId=int(observed.id),
            TemplatePipeline=_pipeline(target),
        )

    def delete(self, cloud: Alibaba, target: Target, observed: Observed) -> bool:
        action, id_ = "DeleteExperimentPlanTemplate", int(observed.id)
        answer = cloud.call(api.EXPERIMENTS, action, ignore=["NotFound"], TemplateId=id_)
        return bool(answer.get("Data"))


def _name(target: Target) -> str:
    pipeline = target.address.split(".")[1]
    return f"{target.owner.cluster[:24]}-{pipeline[:24]}-{target.token[:12]}"


def _pipeline(target: Target) -> list[Json]:
    return [
        {
            "PipelineOrder": order,
            "WorkloadId": stage["workload_id"],
            "WorkloadName": stage["workload"],
            "Scene": stage["scene"],
            "SettingParams": stage["settings"] or None,
            "EnvParams": {field: stage.get(key) for key, field in _ENV_PARAMS.items()},
        }
        for order, stage in enumerate(target.properties["stages"], 1)
    ]
