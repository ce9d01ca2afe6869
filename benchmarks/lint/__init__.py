"""How often the rules of `check` are wrong on real libraries, and how fast they are."""
