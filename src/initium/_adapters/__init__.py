"""For each framework, the translation of its initializer interface into ours."""
