"""Registration of a thermal camera to a visible one.

A homography maps thermal to visible pixel coordinates. (0, 0) is the top-left corner of the first pixel.
"""
