"""Train and tune RGB-D scene classifiers on Ray."""
