"""The tools that a model can call: their schemas, the checking of a call, and the editor."""
