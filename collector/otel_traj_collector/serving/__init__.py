"""What lies between a port and the routes: sockets, connections, and the memory that requests may hold."""
