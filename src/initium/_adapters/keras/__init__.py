"""The drop-in for `keras.initializers`, and the reader of Keras models."""
