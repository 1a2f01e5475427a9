"""Depth-embedded multiple pooling: a bag of SIFT features, pooled by depth."""

from depthscene.methods.dmp.method import Dmp

__all__ = ["Dmp"]
