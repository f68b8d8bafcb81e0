"""COLMAP's sparse models."""
