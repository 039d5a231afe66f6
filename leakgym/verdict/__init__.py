"""Run hidden tests, and tell a failure from a missing verdict."""

from leakgym.verdict.expectations import steady_passes
from leakgym.verdict.plan import plan_for
from leakgym.verdict.results import NoResult, Result
from leakgym.verdict.run import Suite
from leakgym.verdict.runner_files import RunnerFileFilter
from leakgym.verdict.verifier import Verifier
from leakgym.verdict.waiting import WaitingRuns

__all__ = ["NoResult", "Result", "RunnerFileFilter", "Suite", "Verifier", "WaitingRuns", "plan_for", "steady_passes"]
