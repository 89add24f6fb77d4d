"""The typed blocks for what only one provider has."""
