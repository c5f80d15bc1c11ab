"""The evidence that a study will give, before it is done."""
