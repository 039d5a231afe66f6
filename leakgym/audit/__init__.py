"""Find the leaks that an environment already has."""

from leakgym.audit.auditing import audit, audit_image
from leakgym.audit.deletions import leaking_paths
from leakgym.audit.report import Finding, LeakMatch, Report, Unread

__all__ = ["Finding", "LeakMatch", "Report", "Unread", "audit", "audit_image", "leaking_paths"]
