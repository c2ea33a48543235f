"""From typed IR to results: operators, passes, code generation and archives."""
