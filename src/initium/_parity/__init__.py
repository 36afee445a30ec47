"""The values of a model's logical weights: read, compared and copied across frameworks."""
