"""The environment of a process that may run a candidate."""

import os
import re

# An endpoint's address may hold a password.
SECRET = re.compile(r"OPENAI_|API_?KEY|_KEY$|ACCESS_KEY|TOKEN$|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)


def without_secrets() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not SECRET.search(name)}


def without_model_keys() -> dict[str, str]:
    """For a command of the user's own, which may need other secrets."""
    return {name: value for name, value in os.environ.items() if "OPENAI_" not in name.upper()}
