"""The contract: one YAML file that describes a feed."""
