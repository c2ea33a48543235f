"""Operators that fold a tensor along dimensions, or scan along one."""
