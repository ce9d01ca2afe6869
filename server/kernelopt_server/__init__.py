"""The language server: the only code that knows LSP. One file for each feature."""
