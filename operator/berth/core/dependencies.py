"""Jobs that wait for other jobs of their namespace to end."""

from berth.api.status import Reason
from berth.core.demand import Refused
from berth.core.jobs import Job

_SEARCHED_FOR_CYCLE = 2000
_NAMED = 5
_CAUSE = "; at the root, "


class Dependencies:
    def __init__(self) -> None:
        self.by_name: dict[tuple[str, str], Job] = {}
        self._waiters: dict[tuple[str, str], dict[Job, None]] = {}
        self._awaited: dict[Job, list[str]] = {}

    def add(self, job: Job) -> None:
        self.by_name[job.namespace, job.name] = job

    def remove(self, job: Job) -> None:
        self._await(job, [])
        if self.by_name.get((job.namespace, job.name)) is job:
            del self.by_name[job.namespace, job.name]

    def waiters(self, job: Job) -> list[Job]:
        return list(self._waiters.get((job.namespace, job.name), ()))

    def tell_waiters(self, ended: Job) -> list[Job]:
        """Each keeps the outcome, so that it no longer matters if that job is deleted."""
        assert ended.state is not None
        waiters = self.waiters(ended)
        for waiter in waiters:
            waiter.dependencies.setdefault(ended.name, ended.state)
        return waiters

    def review(self, job: Job, now: float) -> None:
        """Bring a job up to date with those that it names."""
        if job.submission is None or not (job.submission.spec.after or job in self._awaited):
            return
        for wanted in job.submission.spec.after:
            other = self.by_name.get((job.namespace, wanted.job))
            if other and other.state:
                job.dependencies.setdefault(wanted.job, other.state)
                job.ready_at = max(job.ready_at, other.ended_at or job.ready_at)
        unmet = job.unmet
        if job in self._awaited and not unmet:
            job.ready_at = now
        self._await(job, unmet)
        for wanted in job.submission.spec.after:
            outcome = job.dependencies.get(wanted.job)
            if outcome and wanted.state not in ("Finished", outcome) and not job.verdict:
                needed = "succeed" if wanted.state == "Succeeded" else "fail"
                job.verdict = Refused(
                    Reason.DEPENDENCY_FAILED,
                    f"it needs job {wanted.job} to {needed}, but that ended as {outcome}"
                    + self._first_cause(job.namespace, wanted.job),
                )

    def _first_cause(self, namespace: str, name: str) -> str:
        """The start of a chain of failed dependencies, however long the chain is."""
        other = self.by_name.get((namespace, name))
        if not (other and other.verdict and other.verdict.reason is Reason.DEPENDENCY_FAILED):
            return ""
        return _CAUSE + other.verdict.message.rpartition(_CAUSE)[2].replace(
            "it needs", f"job {name} needs", 1
        )

    def explain(self, job: Job) -> str:
        unmet = job.unmet
        if missing := [name for name in unmet if (job.namespace, name) not in self.by_name]:
            return f"waits for {_listing(missing)}, which does not exist in namespace {job.namespace}"
        if cycle := self._cycle(job):
            return f"waits for itself, in a cycle of dependencies: {' -> '.join(cycle)}"
        return f"waits for {_listing(unmet)} to end"

    def _await(self, job: Job, names: list[str]) -> None:
        for name in self._awaited.pop(job, ()):
            waiters = self._waiters.get((job.namespace, name), {})
            waiters.pop(job, None)
            if not waiters:
                self._waiters.pop((job.namespace, name), None)
        if names:
            self._awaited[job] = names
        for name in names:
            self._waiters.setdefault((job.namespace, name), {})[job] = None

    def _cycle(self, start: Job) -> list[str]:
        reached_from: dict[Job, Job] = {}
        frontier = [start]
        while frontier and start not in reached_from and len(reached_from) < _SEARCHED_FOR_CYCLE:
            job = frontier.pop()
            for name in self._awaited.get(job, ()):
                other = self.by_name.get((job.namespace, name))
                if other and other not in reached_from:
                    reached_from[other] = job
                    frontier.append(other)
        if start not in reached_from:
            return []
        path = [start, reached_from[start]]
        while path[-1] is not start:
            path.append(reached_from[path[-1]])
        return [job.name for job in reversed(path)]


def _listing(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ("job " if len(names) == 1 else "jobs ") + ", ".join(names[:_NAMED]) + more
