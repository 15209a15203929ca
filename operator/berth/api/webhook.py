"""Which requests the API server sends to admission. The chart and the sandbox both install this."""

from berth.api import names
from berth.api.fields import Manifest

CONFIGURATION_NAME = "berth"
PATH = "/review"
TIMEOUT_SECONDS = 10

# The API server skips the call when this is false. So labels and finalizers can be changed, and the garbage
# collector can work, while admission is down.
_SPEC_CHANGES = (
    "has(object.spec) != has(oldObject.spec) || (has(object.spec) && object.spec != oldObject.spec)"
)


def webhooks() -> list[Manifest]:
    """The entries of a MutatingWebhookConfiguration, less their `clientConfig`.

    A create has an entry of its own, since any condition would add a twentieth to its cost in the API server.
    """
    condition = {"matchConditions": [{"name": "spec-changes", "expression": _SPEC_CHANGES}]}
    return [_webhook("CREATE"), _webhook("UPDATE") | condition]


def _webhook(operation: str) -> Manifest:
    return {
        "name": f"{operation.lower()}.{names.GROUP}",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "timeoutSeconds": TIMEOUT_SECONDS,
        "reinvocationPolicy": "IfNeeded",  # another webhook may change the object after us
        "rules": [
            {
                "apiGroups": [names.GROUP],
                "apiVersions": [names.VERSION],
                "operations": [operation],
                "resources": ["*"],  # which leaves out subresources
            }
        ],
    }
