"""Failures of the API, in a form that code can branch on and a user can read in one line."""

import contextlib
from typing import Any

import orjson

from berth.errors import BerthError
from berth.kube.resources import BERTH_GROUP_VERSION

# From sysexits.h, so that they stand apart from the usual exit codes of a job.
EXIT_LOGIN = 67
EXIT_UNREACHABLE = 69
EXIT_NO_CRDS = 72
EXIT_FORBIDDEN = 77
EXIT_NO_CONFIG = 78

MAX_RETRY_AFTER = 30.0
MAX_FOREIGN_MESSAGE = 300  # bytes kept of a reply that is not a Status, such as a gateway's error page


def one_line(text: str) -> str:
    """Replies quote users' text, which must not reach a terminal as control characters."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


class ConfigError(BerthError):
    """There is no usable kubeconfig."""

    exit_code = EXIT_NO_CONFIG


class LoginError(BerthError):
    """The kubeconfig's credential plugin gave no credentials."""

    exit_code = EXIT_LOGIN


class ApiError(BerthError):
    """A request that failed. Status 0 means that no reply came, so a write may have taken effect."""

    def __init__(
        self,
        status: int,
        reason: str,
        message: str,
        retry_after: float | None = None,
        details: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(status, reason, message)
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after
        self.details = details or {}
        self.exit_code, self._line = _explain(status, reason, one_line(message))

    def __str__(self) -> str:
        return self._line

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later. A 401 may: credentials are read again after one."""
        return self.status in (0, 401, 408, 429) or self.status >= 500

    @property
    def gone(self) -> bool:
        """Whether the object does not exist, though its kind does."""
        return self.status == 404 and self.reason != "MissingCRDs"

    @classmethod
    def from_status(cls, status: dict[str, Any]) -> "ApiError":
        details = status.get("details") or {}
        return cls(
            status.get("code", 500),
            status.get("reason", ""),
            status.get("message", ""),
            _seconds(details.get("retryAfterSeconds")),
            details,
        )

    @classmethod
    def from_reply(cls, path: str, code: int, body: bytes, retry_after: str | None) -> "ApiError":
        status = _status_in(body) or {"message": body[:MAX_FOREIGN_MESSAGE].decode(errors="replace")}
        # A missing object or namespace is named in the details; a missing kind is not.
        named = (status.get("details") or {}).get("name")
        if code == 404 and not named and path.startswith(f"/apis/{BERTH_GROUP_VERSION}/"):
            status["reason"] = "MissingCRDs"
        error = cls.from_status(status | {"code": code})
        error.retry_after = _seconds(retry_after) or error.retry_after
        return error


def _status_in(body: bytes) -> dict[str, Any] | None:
    with contextlib.suppress(orjson.JSONDecodeError):
        reply = orjson.loads(body)
        if isinstance(reply, dict) and reply.get("kind") == "Status":
            return reply
    return None


def _seconds(value: object) -> float | None:
    return min(float(str(value)), MAX_RETRY_AFTER) if str(value).isdecimal() else None


def _explain(status: int, reason: str, message: str) -> tuple[int, str]:
    if status == 0:
        return EXIT_UNREACHABLE, message
    if status == 401 or (status == 403 and 'User "system:anonymous"' in message):
        return EXIT_LOGIN, "you are not logged in to the cluster, or the login has expired: log in again"
    if status == 403:
        return EXIT_FORBIDDEN, f"permission denied: {message}"
    if reason == "MissingCRDs":
        return EXIT_NO_CRDS, "this cluster lacks Berth's CRDs: install the chart, or `kubectl apply -f crds/`"
    if status == 429 or status >= 500 or not reason:
        return BerthError.exit_code, f"the API server answered {status}: {message}"
    return BerthError.exit_code, message
