"""Honest accuracy: splits that do not leak, scores, intervals and paired tests."""
