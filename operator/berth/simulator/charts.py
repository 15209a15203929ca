"""Inline SVG charts of a run. Time is cut into a fixed number of columns, which bounds their size."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from html import escape

import numpy as np
from numpy.typing import NDArray

from berth.api.units import CORE
from berth.simulator.results import JobResult, Results, Run
from berth.simulator.wording import duration

COLUMNS = 300
MOST_ROWS = 32  # more nodes than this are shown in groups
COLOURS = 8  # users, the last of which stands for all the rest
_WIDTH, _LEFT, _AXIS, _TOP = 1080, 160, 22, 8
_COLUMN_WIDTH = 3
_PLOT = COLUMNS * _COLUMN_WIDTH
_LABEL_LENGTH = 22
_TICKS = (
    *(1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800),
    *(3600 * hours for hours in (1, 2, 3, 6, 12, 24, 48, 168, 336, 720, 1440, 4800, 24_000, 240_000)),
)

Numbers = NDArray[np.float64]


class Charts:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._begin, end = results.span
        self._length = max(end - self._begin, 1)
        used: Counter[str] = Counter()
        for run in results.runs:
            used[run.job.user] += round(run.all_millicores * (run.end - max(run.start, 0)))
        users = [user for user, _ in used.most_common(COLOURS if len(used) <= COLOURS else COLOURS - 1)]
        self._colours = {user: at for at, user in enumerate(users)}
        self.legend = users + [f"{len(used) - len(users):,} others"] * (len(used) > len(users))

    def utilisation(self) -> str:
        runs, cores = self._results.runs, max(sum(self._results.nodes.values()), 1)
        spans = [(self._colour(run), run.start, run.end, run.all_millicores / cores) for run in runs]
        body = _scale(160, ("0%", "50%", "100%")) + _stack(self._averages(spans, COLOURS), 0, 160)
        return self._svg("Cores in use over time", 160, body)

    def backlog(self) -> str:
        spans = [(0, run.job.submit, run.start, 1.0) for run in self._results.first_runs()]
        waiting = self._averages(spans, 1)
        top = _round_up(float(waiting.max()))
        body = _scale(100, ("0", f"{top // 2:,}", f"{top:,}")) + _stack(waiting / top, 0, 100, "wait")
        return self._svg("Waiting tasks over time", 100, body)

    def nodes(self) -> str:
        offers = self._results.nodes
        names = list(offers)
        size = -(-len(names) // MOST_ROWS)
        groups = [names[at : at + size] for at in range(0, len(names), size)]
        row_of = {name: at // size for at, name in enumerate(names)}
        cores = [max(sum(offers[name] for name in group), 1) for group in groups]
        spans = [
            (row * COLOURS + self._colour(run), run.start, run.end, run.millicores / cores[row])
            for run in self._results.runs
            for node in run.nodes
            if (row := row_of.get(node)) is not None
        ]
        shares = self._averages(spans, len(groups) * COLOURS).reshape(len(groups), COLOURS, COLUMNS)
        height, body = min(max(420 // len(groups), 20), 70), []
        for row, group in enumerate(groups):
            more = f" +{len(group) - 1:,}" if len(group) > 1 else ""
            about = f"{group[0]}{f' to {group[-1]}' if more else ''}: {cores[row] / CORE:,.10g} cores"
            body += [
                _label(group[0], (row + 0.5) * height, about, more),
                f'<rect class="idle" x="{_LEFT}" y="{row * height}" width="{_PLOT}" height="{height - 3}"/>',
                _stack(shares[row], row * height, height - 3),
            ]
        return self._svg("Use of each node over time", len(groups) * height, "".join(body))

    def jobs(self) -> str:
        """A row for each job, so only for a small run."""
        runs: dict[JobResult, dict[tuple[float, float, str], list[Run]]] = defaultdict(dict)
        for run in self._results.runs:
            runs[run.job].setdefault((run.start, run.end, run.outcome), []).append(run)
        body = []
        for row, job in enumerate(self._results.jobs):
            last = max((start for start, _, _ in runs[job]), default=self._begin + self._length)
            body.append(_label(job.label, row * 20 + 9, job.label))
            if runs[job] or job.state != "Failed":
                body.append(self._bar("wait", job.submit, last, row * 20 + 6, 4, "waiting"))
            for (start, end, outcome), alike in runs[job].items():
                nodes = sorted({node for run in alike for node in run.nodes})
                where = ", ".join(nodes[:8]) + ", ..." * (len(nodes) > 8)
                about = f"{duration(start)} to {duration(end)} on {where}: {outcome}"
                kind = f"c{self._colour(alike[0])} run" + " cut" * (outcome != "Succeeded")
                body.append(self._bar(kind, start, end, row * 20, 16, about))
        return self._svg("Each job over time", 20 * len(self._results.jobs), "".join(body))

    def _colour(self, run: Run) -> int:
        return self._colours.get(run.job.user, COLOURS - 1)

    def _x(self, time: float) -> float:
        return round(_LEFT + _PLOT * min(max((time - self._begin) / self._length, 0), 1), 1)

    def _bar(self, kind: str, start: float, end: float, top: float, height: float, about: str) -> str:
        left = self._x(start)
        width = max(self._x(end) - left, 2 * (kind != "wait"))
        place = f'x="{left}" y="{top}" width="{width:.1f}" height="{height}"'
        return f'<rect class="{kind}" {place}><title>{escape(about)}</title></rect>'

    def _averages(self, spans: Sequence[tuple[int, float, float, float]], series: int) -> Numbers:
        """For each series and column, the mean sum of the amounts. A span is (series, start, end, amount)."""
        which, starts, ends, amounts = np.array(spans, float).reshape(-1, 4).T
        steps = np.zeros((series, COLUMNS + 2))
        for times, signed in ((starts, amounts), (ends, -amounts)):
            part, column = np.modf(((times - self._begin) / self._length).clip(0, 1) * COLUMNS)
            np.add.at(steps, (which.astype(int), column.astype(int)), signed * (1 - part))
            np.add.at(steps, (which.astype(int), column.astype(int) + 1), signed * part)
        return steps.cumsum(axis=1)[:, :COLUMNS].clip(0)

    def _svg(self, about: str, height: int, body: str) -> str:
        box = f"0 {-_TOP} {_WIDTH} {height + _AXIS + _TOP}"
        return (
            f'<svg viewBox="{box}" role="img" aria-label="{about}">{body}{"".join(self._axis(height))}</svg>'
        )

    def _axis(self, height: int) -> Iterator[str]:
        step = next((each for each in _TICKS if self._length / each <= 12), self._length // 10)
        for count in range(int(-(-self._begin // step)), int((self._begin + self._length) // step) + 1):
            x, time = self._x(count * step), count * step
            text = f"{time // 86400:g}d" if step >= 86400 else duration(time)
            yield f'<path class="rule" d="M{x} {height}v5"/>'
            yield f'<text x="{x}" y="{height + 17}" text-anchor="middle">{text}</text>'


def _round_up(number: float) -> int:
    tops = (digit * 10**power for power in range(20) for digit in (2, 4, 6, 10))
    return int(next(top for top in tops if top >= number - 1e-6))


def _label(text: str, y: float, about: str = "", suffix: str = "") -> str:
    room = _LABEL_LENGTH - len(suffix)
    shown = text if len(text) <= room else f"{text[: room // 2 - 1]}…{text[-(room // 2) :]}"
    title = f"<title>{escape(about[:600])}</title>" if about else ""
    return f'<text x="{_LEFT - 8}" y="{y + 3:g}" text-anchor="end">{escape(shown)}{suffix}{title}</text>'


def _scale(height: int, labels: tuple[str, str, str]) -> str:
    levels = zip((height, height // 2, 0), labels, strict=True)
    return "".join(f'<path class="rule" d="M{_LEFT} {y}h{_PLOT}"/>{_label(text, y)}' for y, text in levels)


def _stack(shares: Numbers, top: float, height: float, kind: str | None = None) -> str:
    """Series piled on each other, as parts of the height. The topmost is drawn first, down to the floor."""
    heights, paths = np.rint(shares.cumsum(axis=0).clip(0, 1) * height * 2) / 2, []
    for at in reversed(range(len(shares))):
        if (heights[at] == (heights[at - 1] if at else 0)).all():
            continue
        rises = np.diff(heights[at], prepend=0)
        columns = rises.nonzero()[0]
        runs = np.diff(columns, append=COLUMNS) * _COLUMN_WIDTH
        steps = "".join(f"v{-rise:g}h{run}" for rise, run in zip(rises[columns], runs, strict=True))
        start = f"M{_LEFT + columns[0] * _COLUMN_WIDTH} {top + height}"
        paths.append(f'<path class="{kind or f"c{at}"}" d="{start}{steps}V{top + height}z"/>')
    return "".join(paths)
