"""The real programs under operators' mishaps, chosen by a seed. See test/README.md."""
