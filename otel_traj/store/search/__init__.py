"""What a search reads: vectors and words."""
