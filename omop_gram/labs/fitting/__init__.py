"""Fits the weights and reference figures that ship, from public sets."""
