"""Formulas on tensors."""
