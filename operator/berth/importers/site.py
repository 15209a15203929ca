"""The site file: the default image, the shared volumes, and what a site's own names mean."""

import os
import posixpath
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PlainValidator, StrictBool, field_validator

from berth import expressions
from berth.api.documents import DocumentError, load_text, read_text
from berth.api.fields import Expression, InvalidError, Manifest, Spec
from berth.importers.errors import SubmitError
from berth.importers.limits import MAX_FILE_BYTES
from berth.kube.errors import one_line

GPU = "nvidia.com/gpu"
GPU_PRODUCT_LABEL = "nvidia.com/gpu.product"


def _host_rule(written: object) -> str | int:
    if written == "oneHost":
        return "oneHost"
    if not re.fullmatch(r"[1-9][0-9]{0,5}", str(written)):
        raise ValueError("must be oneHost, or the number of slots on each host")
    return int(str(written))


class Volume(Spec):
    path: str
    """Where it is, both on the machine that submits and in the pods."""
    source: Annotated[Manifest, Field(min_length=1)]
    """A Kubernetes volume source, such as {nfs: ...} or {persistentVolumeClaim: ...}."""
    read_only: StrictBool = False

    @field_validator("path")
    @classmethod
    def _absolute(cls, path: str) -> str:
        if not path.startswith("/") or not posixpath.normpath(path).strip("/"):
            raise ValueError("must be an absolute path below /")
        return posixpath.normpath(path)


class Site(Spec):
    image: str | None = None
    """For jobs that name none."""
    volumes: list[Volume] = Field(default_factory=list)
    """Mounted in every job."""
    run_as_submitter: StrictBool = True
    """With volumes, run under the submitter's user and group numbers."""
    template: Manifest = Field(default_factory=dict)
    """The pod template that jobs start from."""
    queues: dict[str, str] = Field(default_factory=dict)
    """The Queue for each partition or queue."""
    parallel_environments: dict[str, Annotated[str | int, PlainValidator(_host_rule)]] = Field(
        default_factory=dict
    )
    """For each of Grid Engine's, oneHost or the slots on each host."""
    memory_resources: dict[str, Literal["slot", "host"]] = Field(default_factory=dict)
    """Grid Engine's names for memory, and what each is counted for."""
    resources: dict[str, str] = Field(default_factory=dict)
    """The resource, consumable or counter for each GRES, license or complex."""
    features: dict[str, Expression] = Field(default_factory=dict)
    """The requirement for each feature or property."""
    gpu_types: dict[str, Expression] = Field(default_factory=dict)
    """The requirement for each type of GPU."""
    copy_environment: list[str] = Field(default_factory=list)
    """Patterns for the variables that -V and its kin copy."""
    ignore: list[str] = Field(default_factory=list)
    """Directives that do not matter at this site."""

    def volume_at(self, path: str) -> Volume | None:
        inside = posixpath.normpath(path) + "/"
        holders = [volume for volume in self.volumes if inside.startswith(volume.path + "/")]
        return max(holders, key=lambda volume: len(volume.path), default=None)

    def can_write(self, path: str) -> bool:
        volume = self.volume_at(path)
        return volume is not None and not volume.read_only

    def queue(self, name: str) -> str:
        return self.queues.get(name) or name.lower().replace("_", "-")

    def resource(self, name: str) -> str | None:
        return self.resources.get(name) or (self.gpu if name in ("gpu", "gpus", "ngpus") else None)

    @property
    def gpu(self) -> str:
        return self.resources.get("gpu", GPU)

    def counter(self, name: str) -> str:
        """Every dialect's licenses get one spelling, so that they draw on the same count."""
        return self.resources.get(name) or (name if "." in name else f"license.{name}")

    def feature(self, name: str) -> str:
        if name in self.features:
            return f"({self.features[name]})"
        if expressions.is_identifier(name):
            return f"TARGET.{name} =?= true"
        return f'TARGET.Labels[{expressions.quote(name)}] =?= "true"'

    def gpu_type(self, name: str) -> str:
        if name in self.gpu_types:
            return f"({self.gpu_types[name]})"
        if not (name.isascii() and name.isalnum()):
            raise ValueError("the site file's gpuTypes does not say which nodes have this type")
        # NVIDIA's label reads like NVIDIA-A100-SXM4-40GB. A whole word keeps a10 from matching that.
        return f'regexp("(^|-){name}(-|$)", TARGET.Labels["{GPU_PRODUCT_LABEL}"], "i")'


def read_file(path: str | Path) -> str:
    too_large = SubmitError(one_line(f"{path}: is larger than {MAX_FILE_BYTES // 2**20} MiB"))
    try:
        if os.path.isfile(path) and os.path.getsize(path) > MAX_FILE_BYTES:
            raise too_large
        text = read_text(path)
    except DocumentError as error:
        raise SubmitError(one_line(str(error))) from None
    if len(text) > MAX_FILE_BYTES:
        raise too_large
    if "\0" in text:
        raise SubmitError(one_line(f"{path}: is not a text file; save it as UTF-8"))
    return text


def read_mapping(path: str | Path) -> Manifest:
    try:
        bodies = [document.body for document in load_text(read_file(path), str(path))] or [{}]
    except DocumentError as error:
        raise SubmitError(one_line(str(error))) from None
    if len(bodies) > 1 or not isinstance(bodies[0], dict):
        raise SubmitError(one_line(f"{path}: must hold one YAML mapping"))
    return bodies[0]


def load_site(path: str | Path | None = None) -> Site:
    """The named file, else $BERTH_SITE, else the first berth/site.yaml in the config folders, else none."""
    path = path or os.environ.get("BERTH_SITE") or next(filter(os.path.isfile, _usual_places()), None)
    try:
        return Site.parse(read_mapping(path), "") if path else Site()
    except InvalidError as error:
        raise SubmitError(one_line(f"{path}: {error}")) from None


def _usual_places() -> list[str]:
    user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return [f"{folder}/berth/site.yaml" for folder in (user, *system, "/etc") if os.path.isabs(folder)]
