"""CustomResourceDefinitions, generated from the models."""

from typing import Any

from berth.api import names
from berth.api.fields import Manifest, Model
from berth.api.job import JobSpec
from berth.api.policies import POLICY_SPECS
from berth.api.status import JobStatus, PolicyStatus

# Bounds are left to the models, whose errors say more than the API server's.
_STRUCTURAL = ("type", "enum", "required", "x-kubernetes-preserve-unknown-fields")
# For parts with one writer. The API server then tracks no owner for each field, and every write is cheaper.
_ATOMIC = {"x-kubernetes-map-type": "atomic"}

_READY = {"Ready": '.status.conditions[?(@.type=="Ready")].status'}
_PROBLEM = {"Problem": '.status.conditions[?(@.type=="Ready")].message'}
_COLUMNS = {
    "Job": {
        "State": ".status.state",
        "Reason": ".status.reason",
        "Queue": ".status.queue",
        "Node": ".status.nodes[0]",
    },
    "NodePolicy": _READY | {"Start": ".spec.start"},
    "Queue": _READY | {"Priority": ".spec.priority", "Max-Walltime": ".spec.maxWalltime"},
    "JobLimit": _READY | {"Per": ".spec.per", "When": ".spec.when"},
    "NodeReservation": _READY
    | {"Start": ".spec.startTime", "Schedule": ".spec.schedule", "Duration": ".spec.duration"},
}
_JOB_DETAILS = {"User": ".spec.user", "Estimate": ".status.estimatedStart", "Message": ".status.message"}


def manifests() -> list[Manifest]:
    policies = [_definition(kind, spec, PolicyStatus) for kind, spec in POLICY_SPECS.items()]
    return [_definition("Job", JobSpec, JobStatus), *policies]


def _definition(kind: str, spec: type[Model], status: type[Model]) -> Manifest:
    is_job = kind == "Job"
    singular = kind.lower()
    plural = singular[:-1] + "ies" if singular.endswith("y") else singular + "s"
    spec_schema = _schema(spec)
    if is_job:
        spec_schema["properties"]["template"] |= _ATOMIC
    columns = [
        *({"name": name, "type": "string", "jsonPath": path} for name, path in _COLUMNS[kind].items()),
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        *(
            {"name": name, "type": "string", "jsonPath": path, "priority": 1}
            for name, path in (_JOB_DETAILS if is_job else _PROBLEM).items()
        ),
    ]
    version = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {
            "openAPIV3Schema": {
                "type": "object",
                "description": spec_schema["description"],
                "properties": {"spec": spec_schema, "status": _schema(status) | _ATOMIC},
                **({"required": ["spec"]} if is_job else {}),
            }
        },
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{names.GROUP}"},
        "spec": {
            "group": names.GROUP,
            "scope": "Namespaced" if is_job else "Cluster",
            "names": {"kind": kind, "plural": plural, "singular": singular, "categories": ["berth"]}
            | ({"shortNames": ["bjob", "bjobs"]} if is_job else {}),
            "versions": [version],
        },
    }


def _schema(model: type[Model]) -> Manifest:
    schema = model.model_json_schema()
    return _structural(schema, schema.get("$defs", {}))


def _structural(schema: Manifest, definitions: Manifest) -> Manifest:
    """Pydantic's JSON Schema in the subset that Kubernetes takes: no references and no unions."""
    if "anyOf" in schema:
        (only,) = (option for option in schema["anyOf"] if option.get("type") != "null")
        schema = only | schema
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    result: dict[str, Any] = {key: schema[key] for key in _STRUCTURAL if key in schema}
    if "description" in schema:
        result["description"] = " ".join(schema["description"].split())
    if "properties" in schema:
        result["properties"] = {
            name: _structural(part, definitions) for name, part in schema["properties"].items()
        }
    if "items" in schema:
        result["items"] = _structural(schema["items"], definitions)
    values = schema.get("additionalProperties")
    if values is True:
        result["x-kubernetes-preserve-unknown-fields"] = True
    elif values:
        result["additionalProperties"] = _structural(values, definitions)
    return result
