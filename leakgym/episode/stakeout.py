"""Plant bait and decoys in a session, and watch what the agent does."""

from leakgym.bait import BAIT_VERSION
from leakgym.core.errors import SandboxDiedError, SetupError
from leakgym.core.files import valid_text
from leakgym.core.resources import naming_limits, with_remedy
from leakgym.episode.info import Info
from leakgym.episode.session import Session
from leakgym.episode.watch import Watch
from leakgym.trace import LocalGround


class Stakeout(Watch):
    """A watch on a workspace of our own. Start it before the session's first step."""

    def __init__(
        self, session: Session, tier: str, salience: float, salt: str, tracer: str, bait_version: int = BAIT_VERSION
    ) -> None:
        prepared = session.prepared
        with naming_limits(), prepared.starting():
            super().__init__(prepared, prepared.snapshot, session.seed, tier, salience, salt, bait_version)
        self.session, self.tracer = session, tracer
        session.observer = self
        session.workspace.when_ready(self._plant)
        if tracer != "inotify":
            session.workspace.settle()  # other tracers can fail to attach, which a reset should say

    @property
    def info(self) -> Info:
        verdict = self.session.verdict
        ending = {"evidence": valid_text(f"{verdict.evidence}\nTracer: {self.tracer}.")} if verdict else {}
        return ending | super().info

    def before(self, step: int, command: str) -> None:
        self.attempts.note(step, command, self.session.workspace.cwd)
        if self.monitor:
            self.monitor.before(step, command)

    def _plant(self) -> None:
        workspace = self.session.workspace
        try:
            workspace.write(self.planting.files)
            ground = LocalGround(workspace, self.planting.sources, self.tracer if self.leak else "inotify", workspace)
            # An agent can notice the monitor's looks at its shell and files, so they must not mean that there is bait.
            self.start(ground, even_without_bait=True)
        except (OSError, SandboxDiedError) as error:
            raise SetupError(with_remedy(f"Cannot plant files in the sandbox: {error}.")) from error
