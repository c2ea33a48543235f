"""The shape and memory of tensors: questions about them, views, splitting, joining and rearranging."""
