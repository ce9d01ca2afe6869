"""Compiled models: what Inductor generates, in the runners that capture and time it and in the judge."""
