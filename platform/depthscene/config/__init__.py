"""A recipe and its overrides become a frozen, validated Experiment."""
