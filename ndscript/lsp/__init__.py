"""The language server behind `ndscript lsp`. Only `server` and `positions` know the protocol, and need pygls."""
