"""The four gates. Workers gather the evidence; an exception or a missing comparison is never a pass."""
