"""Play batches of episodes, keep their records, and measure and report them."""
