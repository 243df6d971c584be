"""Explains failed checks: proposes candidate faults, tests each one, and ranks those that fit."""
