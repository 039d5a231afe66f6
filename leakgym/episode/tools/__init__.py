"""The tools that a model can call: their schemas, the checking of a call, and the editor."""

from leakgym.episode.tools.calls import TOOLS, Bash, Edit, Submit, ToolCall
from leakgym.episode.tools.editor import Editor

__all__ = ["TOOLS", "Bash", "Edit", "Editor", "Submit", "ToolCall"]
