"""The one fit loop, the one evaluator, checkpoints and the model bundle."""
