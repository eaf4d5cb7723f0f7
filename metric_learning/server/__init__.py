"""The HTTP routes and the web page, over the public `Index`."""
