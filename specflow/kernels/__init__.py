"""The kernel contract, kernel expansions, and the one compiled evaluator."""
