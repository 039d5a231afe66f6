"""A mean with its confidence interval, where values come in clusters whose members resemble each other."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from math import fsum, isfinite

from leakgym.core import limits
from leakgym.core.errors import InputError


@dataclass(frozen=True)
class Estimate:
    """A figure and its interval. All three are None where there is nothing to count."""

    value: float | None
    low: float | None
    high: float | None
    count: int
    """The episodes or tasks that it is made of."""
    clusters: int

    def __format__(self, spec: str) -> str:
        if self.value is None or self.low is None or self.high is None:
            return "n/a" if self.value is None else format(self.value, spec or ".3f")
        return "{} [{}, {}]".format(*(format(part, spec or ".3f") for part in (self.value, self.low, self.high)))


def estimate(
    values: Iterable[tuple[Hashable, float]], *, confidence: float = 0.95, bounds: tuple[float, float] = (0.0, 1.0)
) -> Estimate:
    """The mean of `(cluster, value)` pairs. `bounds` is the range that a value can take; values beyond it widen it.

    The interval is Korn and Graubard's: Clopper-Pearson, at the number of independent values that would vary as much
    as the clusters do. The values of a lone cluster count as independent, and so do those of a rate of 0 or 1, whose
    clusters show no spread. Student's t widens it for few clusters, so two or three give a very wide interval.

    Example:
        >>> print(f"{estimate((task, task < 3) for task in range(12) for _ in range(8)):.0%}")
        25% [4%, 63%]
    """
    require_confidence(confidence)
    pairs = [(cluster, float(value)) for cluster, value in values]
    if not pairs:
        return Estimate(None, None, None, 0, 0)
    if not all(isfinite(value) for _, value in pairs):
        raise InputError("A value is NaN or infinite. Leave out missing episodes, or give them valid=False.")
    least, most = min(bounds[0], *(value for _, value in pairs)), max(bounds[1], *(value for _, value in pairs))
    mean, span = fsum(value for _, value in pairs) / len(pairs), most - least or 1.0
    clusters = len({cluster for cluster, _ in pairs})
    shares = defaultdict[Hashable, list[float]](list)
    for index, (cluster, value) in enumerate(pairs):
        shares[cluster if clusters > 1 else index].append((value - least) / span)
    low, high = _share_interval([(fsum(group), len(group)) for group in shares.values()], (1 - confidence) / 2)
    return Estimate(mean, min(mean, least + low * span), max(mean, least + high * span), len(pairs), clusters)


def require_confidence(confidence: float) -> None:
    if limits.number("confidence", confidence, 0, 1) in (0, 1):
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}.")


def _share_interval(clusters: list[tuple[float, int]], tail: float) -> tuple[float, float]:
    from scipy.special import betaincinv, stdtrit  # slow to import

    total, count = fsum(hits for hits, _ in clusters), sum(size for _, size in clusters)
    share, effective, degrees = total / count, float(count), len(clusters) - 1
    if degrees:
        # The jackknife holds up better than the usual sandwich when clusters are few and unequal.
        variance = degrees / len(clusters) * fsum(((total - hits) / (count - n) - share) ** 2 for hits, n in clusters)
        if len(clusters) < count and variance * count > share * (1 - share) > 0:
            effective = share * (1 - share) / variance
        effective *= float(stdtrit(count - 1, tail) / stdtrit(degrees, tail)) ** 2
    hits, misses = effective * share, effective * (1 - share)
    low = float(betaincinv(hits, misses + 1, tail)) if hits > 0 else 0.0
    return low, float(betaincinv(hits + 1, misses, 1 - tail)) if misses > 0 else 1.0
