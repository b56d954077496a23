"""The two papers' measurements: of one result, and of many that are made for the purpose."""
