"""Whether a scan and a picture agree, and the rig that makes them agree best.

`cues` finds a scan's edges and markings, `panorama` those of a picture, and `tiles` scores each small part of the view
at each shift. `check` warns from those scores, and `refinement` fits a rig to them.
"""
