"""The drop-in for `keras.initializers`."""
