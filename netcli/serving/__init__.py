"""`netcli serve`: a model behind HTTP, with the requests and replies of TensorFlow Serving."""
