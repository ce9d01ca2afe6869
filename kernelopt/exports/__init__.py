"""The file that a model's result is: its regions, its plan, and the code that puts both into a compiled model."""
