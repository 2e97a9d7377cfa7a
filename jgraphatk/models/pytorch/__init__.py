"""Users' trained PyTorch models. PyTorch is optional, so import these modules only when one is given."""
