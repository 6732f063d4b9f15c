"""Samples, estimators, models, model files, folds and scores."""
