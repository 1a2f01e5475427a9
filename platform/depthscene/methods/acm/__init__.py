"""ACM: adaptive cross-modal graph convolution (Yuan, Xiong and Wang, AAAI 2019)."""

from depthscene.methods.acm.method import Acm

__all__ = ["Acm"]
