"""Frames in time: bags, videos and folders of frames."""
