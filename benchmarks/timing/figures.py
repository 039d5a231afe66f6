"""A measured figure beside its peer and its target, and a table of them."""

import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    """`ratio` is ours over the peer's. A target bounds the ratio, or the value where there is no peer."""

    what: str
    value: float
    unit: str = "ms"
    peer: str = ""
    peer_value: float | None = None
    ratio: float | None = None
    most: float | None = None
    least: float | None = None
    quartiles: tuple[float, float] | None = None
    """Of the rounds' ratios."""

    @classmethod
    def paired(
        cls, what: str, ours: Sequence[float], peer: str, theirs: Sequence[float], unit: str = "ms", **target: float
    ) -> "Figure":
        """The samples of a pair were taken in turn, so a busy moment slows both, and their ratio holds."""
        ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
        middle = statistics.quantiles(ratios, method="inclusive")[::2] if len(ratios) > 1 else None
        medians = map(statistics.median, (theirs, ratios))
        return cls(what, statistics.median(ours), unit, peer, *medians, quartiles=middle and tuple(middle), **target)

    @property
    def met(self) -> bool | None:
        judged = self.value if self.ratio is None else self.ratio
        if self.most is not None:
            return judged <= self.most
        return None if self.least is None else judged >= self.least

    def as_json(self) -> dict[str, object]:
        in_ms = {"ms": self.value, "peer_ms": self.peer_value} if self.unit == "ms" else {}
        return asdict(self) | in_ms | {"met": self.met}

    def cells(self) -> list[str]:
        def amount(value: float | None) -> str:
            return "" if value is None else f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {self.unit}"

        spell = amount if self.ratio is None else _ratio
        bounds = [f"{sign} {spell(bound)}" for sign, bound in (("≤", self.most), ("≥", self.least)) if bound]
        spread = " ({} to {})".format(*map(_ratio, self.quartiles)) if self.quartiles else ""
        ratio = "" if self.ratio is None else _ratio(self.ratio) + spread
        result = {True: "met", False: "**missed**", None: ""}[self.met]
        return [self.what, amount(self.value), self.peer, amount(self.peer_value), ratio, "".join(bounds), result]


def _ratio(ratio: float) -> str:
    return f"1/{1 / ratio:.1f}".removesuffix(".0") if 0 < ratio < 0.1 else f"{ratio:.2f}"


def milliseconds(work: Callable[..., object], *arguments: object, **keywords: object) -> float:
    start = time.perf_counter()
    work(*arguments, **keywords)
    return (time.perf_counter() - start) * 1000


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"Linux {platform.release().partition('-')[0]}, Python {platform.python_version()}"
    )


def table(figures: Iterable[Figure]) -> str:
    head = ["what", "leakgym", "beside", "its figure", "ratio (quartiles)", "target", "result"]
    rows = [head, ["---", "---:", "---", "---:", "---", "---", "---"], *(figure.cells() for figure in figures)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
