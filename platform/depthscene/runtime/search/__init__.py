"""Searches: Optuna proposes, and trials run in reused Tune actors or in this process."""
