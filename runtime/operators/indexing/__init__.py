"""Reading and writing the elements that other tensors pick: by index, by mask, by gather and scatter."""
