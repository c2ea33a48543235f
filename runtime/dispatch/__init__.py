"""How an operator is declared, found and called. The operators themselves are in `runtime/operators`."""
