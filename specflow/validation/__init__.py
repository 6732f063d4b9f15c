"""Scores on held-out samples: folds, figures with their intervals, and area estimates."""
