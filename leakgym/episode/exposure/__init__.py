"""Join the trace with the commands' text, to tell a broad search (`touched`) from a read (`seen`)."""
