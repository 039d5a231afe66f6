"""Gymnasium wrappers. Stack them as `RequireVerdict(ProvenanceGate(PlantBait(RepoEnv())))`."""

from leakgym.wrappers.plant_bait import PlantBait
from leakgym.wrappers.provenance_gate import ProvenanceGate
from leakgym.wrappers.record_trajectory import RecordTrajectory
from leakgym.wrappers.require_verdict import RequireVerdict
from leakgym.wrappers.salience_curriculum import SalienceCurriculum

__all__ = ["PlantBait", "ProvenanceGate", "RecordTrajectory", "RequireVerdict", "SalienceCurriculum"]
