"""The mid-level IR: the one form that is optimised, and that both back ends read."""
