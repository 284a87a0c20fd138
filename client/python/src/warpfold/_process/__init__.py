"""Runs reductions in the caller's process, with the extension, on the arrays' own device."""
