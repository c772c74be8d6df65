"""The run explorer: one HTML file, which needs no server. docs/explorer.md describes it."""
