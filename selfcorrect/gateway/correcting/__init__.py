"""Running the policy for many requests at once, so that none waits for another's value or retry."""
