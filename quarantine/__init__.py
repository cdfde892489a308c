"""The restricted table, steward queries and corrections."""
