"""Show frames and their results in the Rerun viewer, or save them as a Rerun recording (.rrd)."""
