"""Finds the bugs that one instruction cannot show: races, unset values and divergence."""
