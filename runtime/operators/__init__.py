"""The built-in operators, by family. Importing a module of this package declares its operators."""
