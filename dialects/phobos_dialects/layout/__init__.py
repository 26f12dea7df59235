"""The mathematics of layouts, with no IR: who holds an element, where it is stored, what it costs."""
