"""The ledger: what happened to every delivery, and what every run did."""
