"""Real Helm, on the chart in this checkout."""

import subprocess

import yaml

from berth.sandbox import programs
from tests.support.cluster import ROOT, SYSTEM_NAMESPACE

CHART = ROOT / "charts/berth"


def helm(*words, values=None, kubeconfig=None, check=True):
    command = [programs.path("helm"), *words, f"--namespace={SYSTEM_NAMESPACE}"]
    command += ["--values=-"] if values else []
    command += [f"--kubeconfig={kubeconfig}"] if kubeconfig else []
    result = subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)
    assert not (check and result.returncode), result.stdout + result.stderr
    return result


def render(**values):
    """Each object, by its kind and name."""
    documents = yaml.load_all(helm("template", "berth", CHART, values=values).stdout, yaml.CSafeLoader)
    return {(each["kind"], each["metadata"]["name"]): each for each in documents if each}
