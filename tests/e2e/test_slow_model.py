"""The model tests, with more and longer walks."""

import test_model
from harness import both_platforms


@both_platforms
class LongModel(test_model.Model):
    seeds, steps, timeout = "100:140", 600, 1500
