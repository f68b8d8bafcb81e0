"""Whether a scan and an image agree, and the rig that makes them agree best.

`features` finds the edges and markings of both, and `tiles` scores each small part of the view at each shift.
`search` finds the change of the rig that scores best. `check` warns of it, and `refinement` applies it.
"""
