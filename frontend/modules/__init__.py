"""Python files as text: what each defines at its top level, and which file an import means. Nothing is executed."""
