"""Fit on a Dask array or DataFrame. Dask is imported only when a model is fitted or used."""

from skdeep.dask.estimator import DistributedEstimator

__all__ = ["DistributedEstimator"]
