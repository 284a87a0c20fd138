version: v2
lint:
  use:
    - STANDARD
  ignore:
    # The names in this protocol are fixed by gRPC.
    - grpc/health
breaking:
  use:
    - FILE
