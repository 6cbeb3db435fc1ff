"""What a newcomer meets first: the starter workspace and the demo."""
