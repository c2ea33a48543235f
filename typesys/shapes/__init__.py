"""What can be known of a tensor before the run, and the reasoning that the shape pass and the shape rules share."""
