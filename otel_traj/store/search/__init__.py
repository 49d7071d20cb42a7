"""What a search reads: vectors and words.

Start with `candidates.py`, which combines the matches of `vectors.py` and `words.py`. `otel_traj.search` ranks them.
`reembedding.py` tracks the runs that need new vectors after a change of model.
"""
