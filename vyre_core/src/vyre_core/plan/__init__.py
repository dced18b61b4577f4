"""From steps to a plan, and from a plan to results."""
