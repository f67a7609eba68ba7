"""The workloads that LAPACK has, through SciPy."""

from scipy.linalg import lapack


def cholesky(a):
    """The transpose is in LAPACK's column order, so this factors in place."""
    lapack.dpotrf(a.T, lower=False, clean=False, overwrite_a=True)
