version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  ignore: [proto/google, proto/grpc]
  ignore_only:
    # Commit and CommitStream take the same request.
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/lakegate/v1/commit.proto]
    RPC_REQUEST_STANDARD_NAME: [proto/lakegate/v1/commit.proto]
breaking:
  use: [FILE]
