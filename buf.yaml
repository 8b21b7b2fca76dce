version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENTS]
  # Google's API guidelines have Get, Create and Update return the resource itself.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_RESPONSE_STANDARD_NAME, COMMENT_MESSAGE]
  ignore_only:
    # One call passes a public request on unchanged.
    RPC_REQUEST_STANDARD_NAME: [proto/skerry/internal/v1/aggregator.proto]
breaking:
  use: [FILE]
