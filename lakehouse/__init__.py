"""What the layers share: contract, engines, Delta tables, gates, ledger, lock and alerts."""
