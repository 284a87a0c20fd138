# From the repository root: docker compose -f docker/compose.yaml up
name: warpfold

services:
  server:
    image: warpfold
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      # With `auto`, a broken driver would pass as a healthy CPU server.
      WARPFOLD_BACKEND: cuda
      # Callers need no token, so the ports below are open to this host alone. Before you publish
      # them further, or add a service that you do not trust, set WARPFOLD_TOKEN_FILE instead.
      WARPFOLD_ALLOW_ANONYMOUS: "1"
      # With the volume below, callers may reduce the files in that folder.
      # WARPFOLD_DATA_ROOT: /data
    # volumes: [/srv/arrays:/data:ro]
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:9090:9090
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
    # The server exits when it loses its GPU; only a new process can use it again.
    restart: unless-stopped
    # Longer than the server's drain of 10 seconds.
    stop_grace_period: 20s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
