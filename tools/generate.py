"""Writes every file that is derived from another, so that each fact is stated once. Run `make generate`."""

import json
from pathlib import Path

import yaml

from berth.api import crds, names, webhook
from berth.api.fields import Manifest
from tools import chart_values, dashboard, reference

ROOT = Path(__file__).parents[1]
CHART = Path("charts/berth")
NOTICE = "Written by `make generate`; do not edit."
# Every file in these is generated, so one that no longer is must go.
FOLDERS = (Path("crds"), Path("docs/reference"))


def files() -> dict[Path, str]:
    """The text of each, by its path from the repository's root."""
    definitions = crds.manifests()
    values = chart_values.read((ROOT / CHART / "values.yaml").read_text())
    pages = {
        "resources": reference.resources(definitions),
        "values": reference.values(values),
        "metrics": reference.metrics(yaml.safe_load((ROOT / CHART / "files/alerts.yaml").read_text())),
    }
    return {
        **{Path(f"crds/{each['spec']['names']['plural']}.yaml"): _yaml(each) for each in definitions},
        CHART / "templates/crds.yaml": _crd_template(definitions),
        CHART / "files/facts.yaml": _yaml(_facts()),
        CHART / "files/dashboard.json": _json(dashboard.dashboard()),
        CHART / "values.schema.json": _json(chart_values.schema(values)),
        **{Path(f"docs/reference/{name}.md"): f"<!-- {NOTICE} -->\n\n{text}" for name, text in pages.items()},
    }


def strays(wanted: dict[Path, str]) -> list[Path]:
    found = [path for folder in FOLDERS for path in (ROOT / folder).iterdir()]
    return [path for path in found if path.relative_to(ROOT) not in wanted]


def _facts() -> Manifest:
    """What the chart's templates need to know of the code."""
    return {
        "taints": sorted(names.TAINTS),
        "passingTaints": [names.EXCLUSIVE_TAINT, names.HOLD_TAINT],
        "webhookConfiguration": webhook.CONFIGURATION_NAME,
        "webhookPath": webhook.PATH,
        "webhooks": webhook.webhooks(),
    }


def _crd_template(definitions: list[Manifest]) -> str:
    """Helm never upgrades a chart's crds/ folder. It does upgrade templates, but would delete them too."""
    keep = {"annotations": {"helm.sh/resource-policy": "keep"}}
    documents = "---\n".join(_yaml(each | {"metadata": each["metadata"] | keep}) for each in definitions)
    literal = documents.replace("{{", '{{ "{{" }}')
    return "{{- if .Values.crds.install }}\n" + literal + "{{- end }}\n"


def _yaml(document: Manifest) -> str:
    unshared = json.loads(json.dumps(document))  # or shared parts would become anchors
    return f"# {NOTICE}\n" + yaml.safe_dump(unshared, sort_keys=False, width=110)


def _json(document: Manifest) -> str:
    return json.dumps(document, indent=2) + "\n"


def main() -> None:
    wanted = files()
    for path, text in wanted.items():
        (ROOT / path).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / path).write_text(text)
    for path in strays(wanted):
        path.unlink()


if __name__ == "__main__":
    main()
