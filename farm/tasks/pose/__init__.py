"""Pose estimation: the keypoints of each person in a photo."""
