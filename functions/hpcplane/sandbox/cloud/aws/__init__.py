"""The emulated AWS services that clusters are made of."""
