"""What every other part needs: values, errors, objects and their classes, limits, and a unit's context."""
