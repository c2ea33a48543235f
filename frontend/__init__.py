"""From text to typed IR: sources, syntax, the checker and its diagnostics."""
