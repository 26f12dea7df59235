"""The driver, MLIR to PTX, the cache and the tuner."""
