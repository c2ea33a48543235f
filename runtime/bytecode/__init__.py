"""The first back end: Python bytecode that calls numpy."""
