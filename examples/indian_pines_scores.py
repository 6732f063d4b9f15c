"""Prints the two scores of `make demo`: `python indian_pines_scores.py FOLDER`."""

import sys
from pathlib import Path

import specflow as sf

folder = Path(sys.argv[1])
fields, pixels = (
    sf.load_model(folder / name).card.held_out["accuracy"]
    for name in ("crops.npz", "random-pixels.npz")
)
print(f"""
Accuracy on held-out fields:  {fields:.1%}  (the model has seen no pixel of them)
Accuracy on random pixels:    {pixels:.1%}  (what papers report; their neighbours are trained on)
The scene and its map are in {folder}/viewer/index.html, and the scores in {folder}/report.html.""")
