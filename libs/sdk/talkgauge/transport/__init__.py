"""How a service is called, in this process or across a gRPC channel."""
