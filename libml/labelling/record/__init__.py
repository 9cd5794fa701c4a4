"""A pile's record of events, and the state that they add up to."""
