"""A bounded evaluator for the Python that sets things up: constructors, and the top of a file.

It walks syntax trees, so nothing of the user's is handed to Python. It reaches only the names that it lists, and stops
at limits of steps and memory. What it cannot know is `Unknown`: never an error in a check, and in a build one that
names the line as soon as anything depends on it. A script whose constants are plain literals imports none of this.
"""
