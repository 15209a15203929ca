"""Which requests the API server sends to admission. The chart and the sandbox both install this."""

from berth.api import names
from berth.api.fields import Manifest

CONFIGURATION_NAME = "berth"
PATH = "/review"
TIMEOUT_SECONDS = 10

# The API server skips the call when this is false. So labels and finalizers can be changed, and the garbage
# collector can work, while admission is down.
_SPEC_IS_NEW = (
    "request.operation == 'CREATE' || has(object.spec) != has(oldObject.spec)"
    " || (has(object.spec) && object.spec != oldObject.spec)"
)


def webhook() -> Manifest:
    """An entry of a MutatingWebhookConfiguration, less its `clientConfig`."""
    return {
        "name": f"admission.{names.GROUP}",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "timeoutSeconds": TIMEOUT_SECONDS,
        "reinvocationPolicy": "IfNeeded",  # another webhook may change the object after us
        "rules": [
            {
                "apiGroups": [names.GROUP],
                "apiVersions": [names.VERSION],
                "operations": ["CREATE", "UPDATE"],
                "resources": ["*"],  # which leaves out subresources
            }
        ],
        "matchConditions": [{"name": "spec-is-new", "expression": _SPEC_IS_NEW}],
    }
