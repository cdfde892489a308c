"""What auditors ask: history, proof, verification and lineage."""
